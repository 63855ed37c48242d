"""Cells, laid out as the tables that the terminal, the page, Markdown and LaTeX all show."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from wordprobe.study.analysis import Analysis
from wordprobe.study.cells import CHANGES, MEAN_BITS, NO_CHANGE, Cell, Unit
from wordprobe.study.exhibits import Placed, Table
from wordprobe.study.study import Study, origins_of

WHOLE_NUMBERS = (Unit.COUNT, Unit.BITS)


@dataclass(frozen=True)
class Entry:
    """A cell, in words."""

    cell: str
    value: str
    where: str
    interval: str
    paper: str
    marks: str


@dataclass(frozen=True)
class Grid:
    table: Table
    part: str
    name: str  # the title without its number, which LaTeX gives itself
    caption: str
    header: list[str]
    rows: list[tuple[str, list[Entry | None]]]

    @property
    def title(self) -> str:
        return f"Table {self.table.number}. {self.name}" if self.table.number else self.name

    @property
    def slug(self) -> str:
        """For a file's name, and LaTeX's label."""
        return "_".join(filter(None, [self.table.name, *self.part.split("/")]))

    @property
    def has_paper(self) -> bool:
        return any(entry and entry.paper for _, entries in self.rows for entry in entries)


class Typesetter:
    """Puts cells into words and grids, as the analyses' tables say.

    Without a study, as for cells that compare several, a caption has only what the cells say.
    """

    def __init__(self, study: Study | None, analyses: Sequence[Analysis]) -> None:
        self._study = study
        self._tables = {table.name: table for analysis in analyses for table in analysis.tables}
        self._marks = {n: mark for analysis in analyses for n, mark in analysis.marks.items()}
        self._marks[NO_CHANGE] = "≈"

    def grids(self, cells: list[Cell]) -> list[Grid]:
        """The paper's tables first, by their numbers."""
        parts: dict[str, dict[str, Placed]] = {name: defaultdict(dict) for name in self._tables}
        for cell in cells:
            transposed = self._tables[cell.table].transposed
            place = (cell.column, cell.row) if transposed else (cell.row, cell.column)
            parts[cell.table][cell.part][place] = cell
        grids = []
        for table in sorted(self._tables.values(), key=lambda t: (not t.number, t.number)):
            for part, placed in parts[table.name].items():
                study = self._study
                borrowed = table.borrows(study, cells) if table.borrows and study else {}
                grids.append(self._grid(table, part, placed | borrowed))
        return grids

    def entry(self, cell: Cell) -> Entry:
        table = self._tables[cell.table]
        sign = "+" if cell.unit in CHANGES else ""
        decimals = 3 if cell.unit in MEAN_BITS else table.decimals
        style = ",.0f" if cell.unit in WHOLE_NUMBERS else f"{sign}.{decimals}f"
        value, low, high, paper = (
            "" if number is None else format(number, style)
            for number in (cell.estimate.value, cell.estimate.low, cell.estimate.high, cell.paper)
        )
        where = ""
        if cell.head:
            where = f"{cell.layers[0]}-{cell.head}"
        elif cell.best_layers and table.shows_layer:
            where = "L" + ",".join(map(str, cell.best_layers))
        marks = "".join(dict.fromkeys(self._marks.get(note, "") for note in cell.notes))
        return Entry(cell.id, value, where, low and f"{low} to {high}", paper, marks)

    def notes(self, cells: Iterable[Cell]) -> list[str]:
        notes = dict.fromkeys(note for cell in cells for note in cell.notes)
        return [f"{self._marks.get(note, 'Note:')} {note}." for note in notes]

    def _grid(self, table: Table, part: str, placed: Placed) -> Grid:
        rows, columns = (list(dict.fromkeys(names)) for names in zip(*placed, strict=True))
        entries = {place: self.entry(cell) for place, cell in placed.items()}
        row_labels, column_labels = _labels(table, placed)
        return Grid(
            table=table,
            part=part,
            name=f"{table.title}: {part}" if part else table.title,
            caption=" ".join(self._caption(table, list(placed.values()))).strip(),
            header=[table.corner, *(column_labels.get(column, column) for column in columns)],
            rows=[
                (row_labels.get(row, row), [entries.get((row, column)) for column in columns])
                for row in rows
            ],
        )

    def _caption(self, table: Table, cells: list[Cell]) -> Iterator[str]:
        yield table.caption
        yield from self.notes(cells)
        yield from _coverage(cells)
        if self._study and table.remarks:
            yield from table.remarks(self._study, cells)
        if self._study:
            yield self._study.label(origins_of(cells))


def _labels(table: Table, placed: Placed) -> tuple[dict[str, str], dict[str, str]]:
    """What is shown for the grid's rows and columns, where that is not their name."""
    rows = {cell.row: cell.row_label for cell in placed.values() if cell.row_label}
    columns = {cell.column: cell.column_label for cell in placed.values() if cell.column_label}
    return (columns, rows) if table.transposed else (rows, columns)


def _coverage(cells: list[Cell]) -> Iterator[str]:
    """What the intervals cover, by columns if whole columns agree, and otherwise by rows."""
    ranged = [cell for cell in cells if cell.estimate.low is not None]
    for covers in dict.fromkeys(cell.covers for cell in ranged if cell.covers):
        these = [cell for cell in ranged if cell.covers == covers]
        others = [cell for cell in ranged if cell.covers != covers]
        columns = {cell.column: cell.column_label or cell.column for cell in these}
        rows = dict.fromkeys(cell.row for cell in these)
        if not any(cell.column in columns for cell in others):
            names = list(columns.values())
        elif not any(cell.row in rows for cell in others):
            names = list(rows)
        else:
            names = [f"{cell.row}/{cell.column}" for cell in these]
        yield f"Intervals{' of ' + ', '.join(names) if others else ''} cover {covers}."
