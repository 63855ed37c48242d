"""A run's answers in the terminal. Their tables and caveats are in the report."""

from collections.abc import Iterable

from rich.console import Console
from rich.text import Text

from wordprobe.report.exhibits import Finding
from wordprobe.report.grids import Typesetter
from wordprobe.report.page import Page
from wordprobe.report.quoting import as_plain
from wordprobe.report.study import Cell, origins_of

MOST_EVIDENCE = 6


class AnswerPrinter:
    """Prints each answer once, whether it comes during the run or at its end."""

    def __init__(self) -> None:
        self._console = Console(highlight=False, soft_wrap=True)
        self._printed: set[tuple[str, str]] = set()
        self._shown: list[Cell] = []

    def show(self, findings: Iterable[Finding], typesetter: Typesetter) -> None:
        for finding in findings:
            if (finding.question, finding.answer) not in self._printed:
                self._printed.add((finding.question, finding.answer))
                self._print(finding, typesetter)

    def finish(self, page: Page, closing: Iterable[str]) -> None:
        """Print the remaining answers, the budgets behind all of them, and the `closing` lines."""
        self.show(page.findings, page.typesetter)
        study, shown = page.index.study, self._shown
        fed = {study.name(o.model): study.tokenization(o) for o in origins_of(shown) if o.model}
        starts = (
            f" {model} reads its text after {tokenization.start_with}."
            for model, tokenization in fed.items()
            if tokenization and tokenization.start_with
        )
        label = study.label(shown, with_feeding=False) + "".join(starts)
        self._console.print(Text(f"Ranges in brackets are 95% intervals. {label}", "dim"))
        for line in closing:
            self._console.print(Text(line))

    def _print(self, finding: Finding, typesetter: Typesetter) -> None:
        """The evidence follows only an answer that has no number of its own."""
        answer = as_plain(finding.answer)
        self._console.print(Text.assemble((finding.question, "bold"), "\n  ", answer))
        self._shown += finding.evidence.values()
        for name, cell in list(finding.evidence.items())[:MOST_EVIDENCE]:
            entry = typesetter.entry(cell)
            more = "; ".join(filter(None, [entry.interval, entry.where]))
            if entry.value and answer == finding.answer:
                self._console.print(
                    Text(f"  {name}: {entry.value}" + (f" ({more})" if more else ""), "dim")
                )
