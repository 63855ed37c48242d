"""How an analysis shows its cells: as tables, pictures and findings."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from wordprobe.study.cells import Cell
from wordprobe.study.study import Study

Placed = dict[tuple[str, str], Cell]  # by row and column


@dataclass(frozen=True)
class Table:
    """The cells whose `table` is `name`. Any analysis may add some."""

    name: str
    title: str
    corner: str  # the heading over the rows' names
    caption: str
    number: int | None = None  # in the paper; those tables come first
    transposed: bool = False
    decimals: int = 2
    shows_layer: bool = True  # beside a value that was found at the best layer
    in_terminal: bool = False
    has_own_file: bool = False  # of LaTeX, in metrics/tables
    crowded: bool = False  # so that a terminal leaves out the heads, and breaks the headings
    remarks: Callable[[Study, list[Cell]], Iterable[str]] | None = None  # more of the caption
    borrows: Callable[[Study, list[Cell]], Placed] | None = None  # from other tables


@dataclass(frozen=True)
class Picture:
    name: str
    title: str
    svg: str
    caption: str = ""
    pdf: bytes | None = None


@dataclass(frozen=True)
class Finding:
    """A question, answered from this run's cells by a stated rule."""

    question: str
    answer: str
    rule: str
    evidence: dict[str, Cell]  # by what the reader is told that it is
    caveats: tuple[str, ...] = ()  # besides the notes of the evidence
    detail: str = ""  # more of the answer, in smaller type
