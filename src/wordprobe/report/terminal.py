"""The end of a run in the terminal: the answers. Their tables and caveats are in the report."""

from collections.abc import Iterable

from rich.console import Console
from rich.text import Text

from wordprobe.report.page import Page

MOST_EVIDENCE = 6


def print_findings(page: Page, closing: Iterable[str]) -> None:
    console, shown = Console(highlight=False, soft_wrap=True), []
    for finding in page.findings:
        console.print(Text.assemble((finding.question, "bold"), " ", finding.answer))
        cells = list(finding.evidence.values())
        alike = {n: c for n, c in finding.evidence.items() if c.column == cells[0].column}
        numbers = []
        for name, cell in list(alike.items())[:MOST_EVIDENCE]:
            entry = page.typesetter.entry(cell)
            more = "; ".join(filter(None, [entry.interval, entry.where]))
            numbers += [f"{name}: {entry.value}{f' ({more})' * bool(more)}"] * bool(entry.value)
            shown.append(cell)
        if numbers:
            console.print(Text(f"  {'; '.join(numbers)}", "dim"))
    label = page.sheet.study.label(shown, with_feeding=False)
    console.print(Text(f"Ranges are 95% intervals. {label}", "dim"))
    for line in closing:
        console.print(Text(line))
