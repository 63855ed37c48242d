"""Tables in the terminal."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from wordprobe.report.grids import Entry, Grid


def print_grids(grids: list[Grid]) -> None:
    """Print the main tables. The paper's come last, where they stay in view."""
    console = Console(highlight=False)
    shown = [grid for grid in grids if grid.table.number or grid.table.in_terminal]
    for grid in sorted(shown, key=lambda grid: grid.table.number or 0):
        # Two lines a cell keep Table 1's nine columns within 80.
        stacked = len(grid.header) > 4
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
        for name in grid.header:
            label = name.replace("_", "\n") if grid.table.crowded else name
            table.add_column(label, justify="right", overflow="fold")
        for label, entries in grid.rows:
            table.add_row(label, *(_text(entry, grid, stacked) for entry in entries))
        paper = " The paper's values are in brackets." if grid.has_paper else ""
        console.print(Text(f"\n{grid.title}", "bold"), table, Text(grid.caption + paper, "dim"))


def _text(entry: Entry | None, grid: Grid, stacked: bool) -> Text:
    if entry is None:
        return Text()
    where = "" if grid.table.crowded else entry.where
    text = Text(" ".join(filter(None, [entry.value + entry.marks, where])))
    if entry.paper:
        text.append(("\n" if stacked else " ") + f"({entry.paper})", "dim")
    return text
