"""What a reader who clicks a number is told of it."""

from statistics import mean
from typing import Any

from wordprobe.config import BASE
from wordprobe.report.entries import subject_name
from wordprobe.report.grids import Grid, Typesetter
from wordprobe.report.sheet import SAMPLE
from wordprobe.study.cells import MEAN_BITS, Cell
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
        meanings = (
            f"“{h.name}”: {h.meaning}." for h in self._typesetter.headings(cell) if h.meaning
        )
        remarks = grid.table.remarks(study, [cell]) if grid.table.remarks else ()
        working = (
            grid.table.working(self._sheet, cell) if grid.table.working and entry.value else None
        )
        return {
            "title": self._title(cell),
            "value": f"{entry.value} {cell.unit}" if entry.value else "Empty",
            "where": entry.where,
            "meaning": " ".join([grid.table.caption, *meanings, *remarks]),
            "interval": entry.interval and f"{entry.interval}. It covers {cell.covers or SAMPLE}.",
            "paper": entry.paper,
            "arithmetic": _subtraction(working, cell)
            if isinstance(working, Difference)
            else working,
            "operands": self._operands(working) if isinstance(working, Difference) else [],
            "notes": cell.notes,
            "model": study.name(cell.model) if cell.model not in ("", BASE) else "",
            "budget": study.budget(cell.origins),
            "stand_in": study.stand_ins(cell.origins),
            "head": [cell.layers[0], cell.head] if cell.head else None,
            "table": grid.slug,
        }

    def _title(self, cell: Cell) -> str:
        table, headings = self._typesetter.tables[cell.table], self._typesetter.headings(cell)
        row, column = headings[:: -1 if table.transposed else 1]
        is_number = row.key.lstrip("-")[:1].isdigit()
        part = subject_name(self._sheet.study, cell, cell.part) or cell.part
        names = [part, f"{table.corner} {row.name}" if is_number else row.name, column.name]
        return f"{table.title}: {', '.join(filter(None, names))}"

    def _operands(self, difference: Difference) -> list[str]:
        sides = (difference.first, difference.second)
        return [cell.id for side in sides for cell in side if len(side) <= MOST_OPERANDS]


def _subtraction(difference: Difference, cell: Cell) -> str:
    """With a digit more than the table has, so that the rounding of the operands does not show."""
    decimals = 4 if cell.unit in MEAN_BITS else 3
    sides, terms = (difference.first, difference.second), []
    for side in sides:
        value = f"{mean(operand.estimate.value or 0 for operand in side):.{decimals}f}"
        terms.append(value if len(side) == 1 else f"{value} (the mean of {len(side)} scores)")
    return f"{' − '.join(terms)} = {cell.estimate.value:+.{decimals}f}"
