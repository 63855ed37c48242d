"""The end of a run in the terminal: the main tables, the findings, and where to look next."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from wordprobe.report.exhibits import Finding
from wordprobe.report.grids import Entry, Grid, Typesetter, identifiers, whole_caption

MOST_PARTS = 3  # of one table; the report has the rest
MOST_EVIDENCE = 5
COLUMN_WIDTH = 13
STACKED = 3  # with more columns, a cell takes several lines, which keeps Table 1 within 80


def print_grids(grids: list[Grid]) -> None:
    """The paper's come last, where they stay in view."""
    console = Console(highlight=False)
    shown = [grid for grid in grids if grid.table.number or grid.table.in_terminal]
    for grid in sorted(shown, key=lambda grid: grid.table.number or 0):
        if sum(g.table is grid.table for g in shown) <= MOST_PARTS:
            caption = f"{whole_caption(grid, shows_intervals=False)} {identifiers(grid)}"
            fitting = console.width // (8 if grid.table.crowded else COLUMN_WIDTH)
            tables = map(_table, grid.pieces(most_columns=max(fitting - 1, 1)))
            console.print(Text(f"\n{grid.title}", "bold"), *tables, Text(caption, "dim"))


def print_findings(findings: list[Finding], typesetter: Typesetter, label: str) -> None:
    console = Console(highlight=False)
    console.print(Text("\nFindings", "bold underline"))
    for finding in findings:
        is_short = len(finding.evidence) <= MOST_EVIDENCE
        console.print(Text(f"\n{finding.question}", "bold"))
        console.print(Text(f"{finding.answer} {finding.detail if is_short else ''}".strip()))
        shown = finding.evidence if is_short else {}
        for name, cell in shown.items():
            entry = typesetter.entry(cell)
            interval = f" ({entry.interval})" if entry.interval else ""
            console.print(Text(f"  {name}: {entry.value or 'empty'}{entry.marks}{interval}"))
        caveats = (f"Note: {caveat}." for caveat in finding.caveats)
        for note in (*typesetter.notes(shown.values()), *caveats):
            console.print(Text(f"  {note}", "dim"))
    example = next((cell.id for finding in findings for cell in finding.evidence.values()), "CELL")
    console.print(Text(f"\nBrackets hold 95% intervals. {label}", "dim"))
    console.print(Text("\nWhere to look next", "bold underline"))
    for place, what in {
        "metrics/report.html": "these answers with their pictures, and all tables",
        "metrics/tables/ and metrics/figures/": "LaTeX and PDF for a paper",
        f"wordprobe lineage {example}": "what made a number",
        "wordprobe ui": "this run beside others, in MLflow",
    }.items():
        console.print(Text.assemble("  ", (place, "bold"), f": {what}"))


def _table(grid: Grid) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    if grid.table.crowded:
        table.padding = (0, 0)
    table.add_column(Text(grid.table.corner), overflow="fold")
    for column in grid.columns:
        name = column.name.replace(" ", "\n") if grid.table.crowded else column.name
        table.add_column(Text(name), justify="right", overflow="fold")
    for row in grid.rows:
        table.add_row(Text(row.name), *(_text(entry, grid) for entry in grid.line(row)))
    return table


def _text(entry: Entry | None, grid: Grid) -> Text:
    if entry is None:
        return Text()
    text = Text.assemble((entry.value + entry.marks, "bold" if entry.is_bold else ""))
    where = "" if grid.table.crowded else entry.where
    for more in filter(None, [where, entry.paper and f"({entry.paper})"]):
        text.append(("\n" if len(grid.columns) > STACKED else " ") + more, "dim")
    return text
