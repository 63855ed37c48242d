"""A cell, a row or a column in words."""

from dataclasses import dataclass

from wordprobe.study.cells import CHANGES, MEAN_BITS, Cell, Unit
from wordprobe.study.exhibits import Table, Term
from wordprobe.study.study import Study

WHOLE_NUMBERS = (Unit.COUNT, Unit.BITS)


@dataclass(frozen=True)
class Entry:
    cell: Cell
    value: str
    where: str  # the head or the layer at which it was found, or else what it is
    interval: str
    paper: str
    marks: str
    is_highest: bool = False


@dataclass(frozen=True)
class Heading:
    """Of a row or a column."""

    key: str  # as in the cells' ids
    name: str
    meaning: str = ""

    @property
    def is_renamed(self) -> bool:
        """Whether a reader could not guess the key from the name."""
        return self.key.lower() not in self.name.lower()


def entry_of(cell: Cell, table: Table, marks: str) -> Entry:
    sign = "+" if cell.unit in CHANGES else ""
    decimals = 3 if cell.unit in MEAN_BITS else table.decimals
    style = ",.0f" if cell.unit in WHOLE_NUMBERS else f"{sign}.{decimals}f"
    value, low, high, paper = (
        "" if number is None else format(number, style)
        for number in (cell.estimate.value, cell.estimate.low, cell.estimate.high, cell.paper)
    )
    where = ""
    if cell.head:
        where = f"head {cell.layers[0]}-{cell.head}"
    elif cell.best_layers and table.shows_layer:
        where = f"layer {', '.join(map(str, cell.best_layers))}"
    if paper and cell.paper_row:
        paper += f" on {cell.paper_row}"
    return Entry(cell, value, where, low and f"{low} to {high}", paper, marks)


def row_heading(study: Study | None, table: Table, cell: Cell) -> Heading:
    if name := cell.row_label or subject_name(study, cell, cell.row):
        return Heading(cell.row, name)
    return term_heading(table, cell.row)


def column_heading(table: Table, cell: Cell) -> Heading:
    if cell.column_label:
        return Heading(cell.column, cell.column_label)
    return term_heading(table, cell.column)


def term_heading(table: Table, key: str) -> Heading:
    return Heading(key, *table.terms.get(key, Term(key)))


def subject_name(study: Study | None, cell: Cell, key: str) -> str:
    """The words for a row or a part that stands for the cell's model, its corpus, or both."""
    model = study.name(cell.model) if study and cell.model else cell.model
    both = f"{cell.model}/{cell.corpus}"
    return {cell.corpus: cell.corpus, cell.model: model, both: f"{model}, {cell.corpus}"}.get(
        key, ""
    )
