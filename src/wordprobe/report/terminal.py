"""The end of a run in the terminal: the answers. Their tables and caveats are in the report."""

from collections.abc import Iterable

from rich.console import Console
from rich.text import Text

from wordprobe.report.page import Page
from wordprobe.report.study import origins_of

MOST_EVIDENCE = 6


def print_findings(page: Page, closing: Iterable[str]) -> None:
    console, shown = Console(highlight=False, soft_wrap=True), []
    for finding in page.findings:
        console.print(Text.assemble((finding.question, "bold"), " ", finding.answer))
        deciding = finding.deciding or [cell.column for cell in finding.evidence.values()][:1]
        alike = {n: c for n, c in finding.evidence.items() if c.column in deciding}
        numbers = []
        for name, cell in list(alike.items())[:MOST_EVIDENCE]:
            entry = page.typesetter.entry(cell)
            more = "; ".join(filter(None, [entry.interval, entry.where]))
            if entry.value:
                numbers.append(f"{name}: {entry.value}" + (f" ({more})" if more else ""))
            shown.append(cell)
        if numbers:
            console.print(Text(f"  {'; '.join(numbers)}", "dim"))
    study = page.index.study
    fed = {study.name(o.model): study.tokenization(o) for o in origins_of(shown) if o.model}
    starts = (
        f" {m} reads its text after {f.start_with}." for m, f in fed.items() if f and f.start_with
    )
    label = study.label(shown, with_feeding=False) + "".join(starts)
    console.print(Text(f"Ranges are 95% intervals. {label}", "dim"))
    for line in closing:
        console.print(Text(line))
