"""The arithmetic that leads to a cell."""

from collections.abc import Sequence
from dataclasses import dataclass

from wordprobe.study.cells import Cell, Origin
from wordprobe.study.study import Study


@dataclass(frozen=True)
class Difference:
    """The mean of some cells less the mean of others."""

    first: Sequence[Cell]
    second: Sequence[Cell]


Working = Difference | str  # or a sum in words and numbers


class Sheet:
    """A study's cells, by their places."""

    def __init__(self, study: Study, cells: Sequence[Cell]) -> None:
        self.study = study
        self._cells = {(cell.table, cell.full_row, cell.column): cell for cell in cells}
        self._measured = {(cell.measure, cell.origins): cell for cell in cells}

    def at(self, table: str, row: str, column: object) -> Cell:
        """`row` includes the part."""
        return self._cells[table, row, str(column)]

    def measured(self, measure: str, origin: Origin) -> Cell:
        """A cell that comes from one stage alone."""
        return self._measured[measure, (origin,)]

    def in_row(self, cell: Cell, first: str, second: str, table: str = "") -> Difference:
        """One column of the cell's row less another, in its own table unless one is given."""
        ours, theirs = (self.at(table or cell.table, cell.full_row, n) for n in (first, second))
        return Difference([ours], [theirs])
