"""A first answer about a model, with no project."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from wordprobe import layout
from wordprobe.api.models import ModelChoice, ModelLike
from wordprobe.api.running import PAGE_FILES, Request, export_page, export_probes, running
from wordprobe.api.text import StrPath, Text, TextChoice, is_path
from wordprobe.errors import WordprobeError
from wordprobe.keys import OWN_CORPUS
from wordprobe.layout import CARD_FILE, PREDICTIONS_FILE, WEIGHTS_FILE
from wordprobe.measures.gaps.examples import WRONG, real_mistakes
from wordprobe.models.settings import PAPER_MODEL, Precision, TokenChoice
from wordprobe.project.reading import cell_frame
from wordprobe.report.exhibits import Widget
from wordprobe.report.grids import Typesetter
from wordprobe.report.study import Study
from wordprobe.report.terminal import AnswerPrinter
from wordprobe.runs.params import read_yaml
from wordprobe.storage import Frame
from wordprobe.views.listing import MEASURES, make_cells, make_findings

EXPORTS = [WEIGHTS_FILE, PREDICTIONS_FILE, CARD_FILE, *PAGE_FILES]
QUOTES_CORPUS = (
    "This page quotes the corpus, where it lists the probe's mistakes. Check the corpus's licence "
    "before you share it. The copy in wordprobe-run/metrics quotes nothing."
)


def inspect_model(
    model: ModelLike = PAPER_MODEL,
    corpus: Text | None = None,
    out: StrPath | None = None,
    *,
    also: Sequence[ModelLike] = (),
    device: str = "auto",
    format: str | None = None,
    encoding: str | None = None,
    column: str | int | None = None,
    separator: str | None = None,
    max_chars: int | None = None,
    seed: int = 0,
    trust_remote_code: bool = False,
    tokens: TokenChoice = "auto",
    start_token: bool = True,
    start_with: str | None = None,
    precision: Precision | None = None,
    tokenizer: str | Path | None = None,
    overwrite: bool = False,
) -> Frame:
    """Print whether a model knows words, in which layers, and whether it uses them.

    Writes `report.html`, the boundary probes, and `cells.csv`, whose rows it returns.
    Without a `corpus`, it reads a sample of People's Daily. `also` has more models, to be ranked.
    """
    if not isinstance(also, list | tuple) or not all(
        is_path(m) or type(m) in (tuple, list) for m in also
    ):
        raise WordprobeError("Give `also` as a list, such as [name, (network, tokenizer)].")
    keys, printer = {"train": corpus} | usual_budgets(max_chars), AnswerPrinter()

    def print_so_far(study: Study) -> None:
        findings = (f for f in make_findings(study, make_cells(study)) if f.is_of_base)
        printer.show(findings, Typesetter(study, list(study.views.values())))

    skipped = read_yaml(layout.TEMPLATES / "presets/inspect.yaml")["skip"]
    request = Request(
        command="inspect",
        measures=[n for n, m in MEASURES.items() if m.default_for != "none" and n not in skipped],
        models=[model, *also],
        corpora={} if corpus is None else {OWN_CORPUS: keys},
        model_choice=ModelChoice(
            device, trust_remote_code, tokens, start_token, start_with, precision, tokenizer
        ),
        text_choice=TextChoice(format, encoding, max_chars, column, separator),
        seed=seed,
        is_study=True,
        has_page=True,
        after_measure=print_so_far,
    )
    with running(request, out, overwrite, EXPORTS) as done:
        page, report = done.page, done.report
        assert page
        export_probes(done)
        # This copy of the page quotes the corpus. The run's own, which `publish` takes, does not.
        tests = {name: prepared.splits["test"] for name, prepared in done.corpora.items()}
        mistakes = Widget("mistakes", WRONG, real_mistakes(report.study, tests))
        others = (widget for widget in page.widgets if widget.name != mistakes.name)
        export_page(done, replace(page, widgets=[mistakes, *others], warning=QUOTES_CORPUS))
    closing = [] if out is None else [f"The report is {Path(out, 'report.html')}."]
    if out is not None and not report.lineage.in_memory:
        command = shlex.join(["wordprobe", "init", "DIR", "--from", str(out)])
        closing.append(f"To track this study in a project: {command}")
    printer.finish(page, closing)
    return cell_frame(report.rows)


def usual_budgets(max_chars: int | None) -> dict[str, Any]:
    """The keys that give a corpus the default run's sizes, unless the user has named one."""
    usual = read_yaml(layout.TEMPLATES / "presets/quick.yaml")
    return {"characters": usual["corpus"]["pku"]["characters"]} if max_chars is None else {}
