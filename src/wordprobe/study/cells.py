"""A cell: one number of a table, with what it measures and where it came from."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from wordprobe.scores.intervals import Estimate

NO_CHANGE = "no detectable change"


class Origin(NamedTuple):
    """A stage, by its kind and by what it works on."""

    kind: str
    task: str = ""
    model: str = ""
    corpus: str = ""

    @property
    def arguments(self) -> tuple[str, ...]:
        return tuple(name for name in (self.task, self.model, self.corpus) if name)


class Unit(StrEnum):
    PERCENT = "percent"
    CHANGE = "change in points"  # a difference of percentages, shown with its sign
    POINTS = "points"
    COUNT = "count"
    BITS = "bits"
    BITS_PER_GAP = "bits per gap"
    CHANGE_IN_BITS = "change in bits per gap"
    BITS_PER_TOKEN = "bits per token"
    CHANGE_IN_LOSS = "change in bits per token"
    RATIO = "ratio"


CHANGES = (Unit.CHANGE, Unit.CHANGE_IN_BITS, Unit.CHANGE_IN_LOSS)
# Small numbers, which need a third decimal.
MEAN_BITS = (Unit.BITS_PER_GAP, Unit.CHANGE_IN_BITS, Unit.BITS_PER_TOKEN, Unit.CHANGE_IN_LOSS)


@dataclass(frozen=True, kw_only=True)
class Cell:
    # Where it stands. These make its id, which is for people: nothing parses it.
    table: str
    part: str = ""  # for a table that is printed in parts, such as one for each corpus
    row: str
    column: str
    row_label: str = ""  # what a table shows in their place, such as a model's display name
    column_label: str = ""

    # What it is. `measure` names neither the model nor the corpus, so that like stages compare.
    measure: str
    unit: Unit = Unit.PERCENT
    model: str = ""
    corpus: str = ""
    layer: int | None = None  # its place on a curve over the layers
    best_layers: tuple[int, ...] = ()  # or where it was found: one for each seed or draw
    head: int | None = None
    size: int | None = None  # its place on a curve over training: in characters, or in steps

    estimate: Estimate
    covers: str = ""  # what its interval covers, if more must be said than the sample scored
    origins: tuple[Origin, ...]
    notes: tuple[str, ...] = ()
    paper: float | None = None
    paper_row: str = ""  # if that value is for another task than this cell's
    is_headline: bool = False  # shown by `dvc metrics show`, and in the study's MLflow run

    @property
    def full_row(self) -> str:
        return f"{self.part}/{self.row}" if self.part else self.row

    @property
    def id(self) -> str:
        return f"{self.table}/{self.full_row}/{self.column}"

    @property
    def layers(self) -> tuple[int, ...]:
        return self.best_layers if self.layer is None else (self.layer,)
