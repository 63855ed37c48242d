"""The views, in the order in which the report shows them."""

from dataclasses import replace
from typing import Any

from wordprobe.keys import BASE
from wordprobe.report.exhibits import Picture, Widget
from wordprobe.report.grids import Typesetter
from wordprobe.report.page import Page
from wordprobe.report.study import Cell, Sheet, Study
from wordprobe.views.attention import ATTENTION
from wordprobe.views.comparison import COMPARISON
from wordprobe.views.controls import CONTROLS
from wordprobe.views.erasure import ERASURE
from wordprobe.views.examples import EXAMPLES, WRONG, real_mistakes
from wordprobe.views.floors import FLOORS
from wordprobe.views.further import FURTHER
from wordprobe.views.gaps import GAPS
from wordprobe.views.hard_gaps import HARD_GAPS
from wordprobe.views.induce import INDUCE
from wordprobe.views.inputs import INPUTS
from wordprobe.views.knockout import KNOCKOUT
from wordprobe.views.leaderboard import LEADERBOARD
from wordprobe.views.own import OWN_MEASURES
from wordprobe.views.steering import STEERING
from wordprobe.views.tags import TAGS_VIEW
from wordprobe.views.tokens import TOKENS
from wordprobe.views.tuning import TUNING

VIEWS = [
    LEADERBOARD,
    TOKENS,
    GAPS,
    EXAMPLES,
    FLOORS,
    ATTENTION,
    TAGS_VIEW,
    HARD_GAPS,
    STEERING,
    TUNING,
    KNOCKOUT,
    ERASURE,
    INDUCE,
    OWN_MEASURES,
    CONTROLS,
    FURTHER,
    INPUTS,
    COMPARISON,
]


BUDGETS = {kind: budget for view in VIEWS for kind, budget in view.budgets.items()}
FIRST_RUN = "of the first seed or draw alone"


def make_cells(study: Study) -> list[Cell]:
    return [with_caveats(study, cell) for view in VIEWS for cell in view.cells(study)]


def make_pictures(study: Study, cells: list[Cell]) -> list[Picture]:
    """A figure of a user's measure gets another name where it would take that of one of ours."""
    found = [(view, picture) for view in VIEWS for picture in view.pictures(study, cells)]
    taken = {picture.name for view, picture in found if view is not OWN_MEASURES}
    return [
        replace(picture, name=f"own-{picture.name}")  # no id has a hyphen
        if view is OWN_MEASURES and picture.name in taken
        else picture
        for view, picture in found
    ]


def make_page(
    study: Study, cells: list[Cell], code: str, origins: dict[str, Any], shows_corpus: bool = False
) -> Page:
    findings = [finding for view in VIEWS for finding in view.findings(study, cells)]
    if study.params.further_models:
        findings = [
            replace(f, question=f"{study.name(BASE)}: {f.question}") if f.is_of_base else f
            for f in findings
        ]
    widgets = {widget.name: widget for view in VIEWS for widget in view.widgets(study)}
    if shows_corpus:
        widgets["mistakes"] = Widget("mistakes", WRONG, real_mistakes(study))
    typesetter = Typesetter(study, VIEWS)
    return Page(
        sheet=Sheet(study, cells),
        typesetter=typesetter,
        code=code,
        findings=findings,
        grids=typesetter.grids(cells),
        pictures=make_pictures(study, cells),
        widgets=list(widgets.values()),
        notes=[note for view in VIEWS for note in view.notes(study)],
        origins=origins,
    )


def with_caveats(study: Study, cell: Cell) -> Cell:
    """A measure that a model is listed for need not know where that model came from."""
    listed = study.params.listed_measures(cell.model)
    if not any(origin.kind in listed and origin.model == cell.model for origin in cell.origins):
        return cell
    caveats = study.caveats(cell.model) + (FIRST_RUN,) * (study.params.runs(cell.model) > 1)
    return replace(cell, notes=tuple(dict.fromkeys(caveats + cell.notes)))
