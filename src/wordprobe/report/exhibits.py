"""How a measure is shown and judged: its tables, pictures and findings."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from wordprobe.jobs import Origin
from wordprobe.report.pointing import Pointing
from wordprobe.report.study import Budget, Cell, CellIndex, Derivation, Study

Placed = dict[tuple[str, str], Cell]  # by row and column


class Term(NamedTuple):
    """What people are told of a row or a column, in place of its identifier."""

    name: str
    meaning: str = ""  # a phrase, said only where a table has that row or column


@dataclass(frozen=True)
class Table:
    """The cells whose `table` is `name`. Any analysis may add some."""

    name: str
    title: str
    corner: str  # the heading over the rows' names
    caption: str  # a sentence or two, for a paper
    terms: Mapping[str, Term] = field(default_factory=dict)  # models and corpora need none
    number: int | None = None  # in the paper; those tables come first
    transposed: bool = False
    decimals: int = 2
    shows_layer: bool = True  # beside a value that was found at the best layer
    marks_highest: bool = False  # in each column
    marks_chosen: bool = False
    remarks: Callable[[Study, list[Cell]], Iterable[str]] | None = None  # behind its cells
    borrows: Callable[[Study, list[Cell]], Placed] | None = None  # from other tables
    derivation: Callable[[CellIndex, Cell], Derivation | None] | None = None  # a cell's arithmetic
    of_base_alone: tuple[str, str] | None = None  # its title and caption, if it has no other row


@dataclass(frozen=True, kw_only=True)
class Picture:
    name: str
    title: str
    caption: str
    svg: str
    pdf: bytes | None  # none if no font has all its characters
    pointing: Pointing
    model: str = ""  # what it is about, if that is one model or one corpus
    corpus: str = ""
    notes: str = ""  # what its footnote says besides the sizes of the data
    number: int | None = None  # in the paper


@dataclass(frozen=True)
class Widget:
    """A part of the page that brings its own script."""

    name: str
    title: str
    html: str
    picture: str = ""  # the name of one to show with it


@dataclass(frozen=True)
class Finding:
    """A question, answered from this run's cells by a stated rule."""

    question: str
    answer: str  # its numbers are made by `quoting`, as are those of `detail`
    rule: str
    evidence: dict[str, Cell]  # by what the reader is told that it is
    caveats: tuple[str, ...] = ()  # besides the notes of the evidence
    detail: str = ""  # more of the answer, in smaller type
    method: str = ""  # what was done, for someone who has read only the page's introduction
    picture: str = ""  # the name of the one that shows it
    table: str = ""  # the file name of one to show in place of the evidence
    is_of_base: bool = True  # and not of all the models


class Column(NamedTuple):
    """A measure's one number for a model and corpus, on the leaderboard and along a training."""

    term: Term
    cell: Callable[[Study, Origin], Cell]


def nothing(*_: Any) -> Any:
    return ()


@dataclass(frozen=True)
class View:
    """What the report makes of some results. Cells come from the results alone."""

    budget: Callable[[Study, Origin], Budget] | None = None  # of one of its results
    cells: Callable[[Study], Iterable[Cell]] = nothing
    column: Column | None = None
    tables: tuple[Table, ...] = ()
    more_tables: Callable[[Study], Iterable[Table]] = nothing  # that follow from the results
    marks: Mapping[str, str] = field(default_factory=dict)  # a sign for each cell with that note
    pictures: Callable[[Study, list[Cell]], Iterable[Picture]] = nothing
    widgets: Callable[[Study], Iterable[Widget]] = nothing
    findings: Callable[[Study, list[Cell]], Iterable[Finding]] = nothing
    notes: Callable[[Study], Iterable[str]] = nothing  # what was skipped, cut or repaired
    files: Callable[[Study, list[Cell]], Iterable[tuple[Path, str]]] = nothing  # under metrics/
