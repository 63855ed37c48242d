"""A table's whole caption, where it can only be running text."""

from wordprobe.report.grids import Grid

INTERVALS = "Square brackets hold 95% intervals, over the sample scored unless more is said."
PAPER = "Round brackets hold the values of Wang, Cui and Zhang (2020)."


def whole_caption(grid: Grid, shows_intervals: bool = True) -> str:
    parts = [grid.caption, *(f"“{h.name}”: {h.meaning}." for h in grid.explained), grid.label]
    if shows_intervals and grid.has_intervals:
        parts.append(INTERVALS)
    if grid.has_paper:
        parts.append(PAPER)
    return " ".join(filter(None, parts))


def identifiers(grid: Grid) -> str:
    """How the table's names lead to its cells' ids."""
    example = next(iter(grid.entries.values())).cell.id
    renamed = ", ".join(f"“{heading.name}” is {heading.key}" for heading in grid.renamed)
    return f"In ids such as {example}, {renamed}." if renamed else f"Ids are like {example}."
