"""What a reader who clicks a number is told of it."""

from collections.abc import Iterator
from statistics import mean
from typing import Any

from wordprobe.config import BASE
from wordprobe.report.entries import subject_name
from wordprobe.report.grids import Grid, Typesetter
from wordprobe.report.sheet import SAMPLE
from wordprobe.study.cells import MEAN_BITS, Cell
from wordprobe.study.exhibits import Table
from wordprobe.study.workings import Difference, Sheet

MOST_OPERANDS = 4  # that are listed on each side of a difference


class Explainer:
    def __init__(self, sheet: Sheet, typesetter: Typesetter) -> None:
        self._sheet, self._typesetter = sheet, typesetter

    def explain(self, grids: list[Grid]) -> dict[str, dict[str, Any]]:
        """By the cells' ids."""
        return {
            entry.cell.id: self._explain(entry.cell, grid)
            for grid in grids
            for entry in grid.entries.values()
            if entry.cell.table == grid.table.name
        }

    def _explain(self, cell: Cell, grid: Grid) -> dict[str, Any]:
        entry, study = self._typesetter.entry(cell), self._sheet.study
        is_made_from_base = cell.model not in ("", BASE) and not cell.row_label
        return {
            "title": self._title(cell),
            "value": f"{entry.value} {cell.unit}" if entry.value else "Empty",
            "where": entry.where,
            "meaning": " ".join(self._meaning(cell, grid.table)),
            "interval": entry.interval and f"{entry.interval}. It covers {cell.covers or SAMPLE}.",
            "paper": entry.paper,
            **self._arithmetic(cell, grid.table),
            "notes": cell.notes,
            "model": study.name(cell.model) if is_made_from_base else "",
            "budget": study.budget(cell.origins),
            "stand_in": study.stand_ins(cell.origins),
            "head": [cell.layers[0], cell.head] if cell.head else None,
            "table": grid.slug,
        }

    def _meaning(self, cell: Cell, table: Table) -> Iterator[str]:
        yield table.caption
        for heading in self._typesetter.headings(cell):
            if heading.meaning:
                yield f"“{heading.name}”: {heading.meaning}."
        if table.remarks:
            yield from table.remarks(self._sheet.study, [cell])

    def _arithmetic(self, cell: Cell, table: Table) -> dict[str, Any]:
        working = None
        if table.working and cell.estimate.value is not None:
            working = table.working(self._sheet, cell)
        if not isinstance(working, Difference):
            return {"arithmetic": working, "operands": []}
        sides = (side for side in (working.first, working.second) if len(side) <= MOST_OPERANDS)
        operands = [operand.id for side in sides for operand in side]
        return {"arithmetic": _subtraction(working, cell), "operands": operands}

    def _title(self, cell: Cell) -> str:
        table, headings = self._typesetter.tables[cell.table], self._typesetter.headings(cell)
        row, column = headings[:: -1 if table.transposed else 1]
        is_number = row.key.lstrip("-")[:1].isdigit()
        part = subject_name(self._sheet.study, cell, cell.part) or cell.part
        names = [part, f"{table.corner} {row.name}" if is_number else row.name, column.name]
        return f"{table.title}: {', '.join(filter(None, names))}"


def _subtraction(difference: Difference, cell: Cell) -> str:
    """With a digit more than the table has, so that the rounding of the operands does not show."""
    decimals = 4 if cell.unit in MEAN_BITS else 3
    sides, terms = (difference.first, difference.second), []
    for side in sides:
        value = f"{mean(operand.estimate.value or 0 for operand in side):.{decimals}f}"
        terms.append(value if len(side) == 1 else f"{value} (the mean of {len(side)} scores)")
    return f"{' − '.join(terms)} = {cell.estimate.value:+.{decimals}f}"
