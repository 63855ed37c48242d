"""The views, in the order in which the report shows them."""

from dataclasses import replace

from wordprobe.report.study import Cell, Study
from wordprobe.views.attention import ATTENTION
from wordprobe.views.comparison import COMPARISON
from wordprobe.views.controls import CONTROLS
from wordprobe.views.erasure import ERASURE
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
    GAPS,
    FLOORS,
    ATTENTION,
    TAGS_VIEW,
    HARD_GAPS,
    TOKENS,
    TUNING,
    STEERING,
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


def with_caveats(study: Study, cell: Cell) -> Cell:
    """A measure that a model is listed for need not know where that model came from."""
    listed = study.params.listed_measures(cell.model)
    if not any(origin.kind in listed and origin.model == cell.model for origin in cell.origins):
        return cell
    caveats = study.caveats(cell.model) + (FIRST_RUN,) * (study.params.runs(cell.model) > 1)
    return replace(cell, notes=tuple(dict.fromkeys(caveats + cell.notes)))
