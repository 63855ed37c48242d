"""The analyses, in the order in which the report shows them."""

from wordprobe.analyses.attention.analysis import ATTENTION
from wordprobe.analyses.comparison.analysis import COMPARISON
from wordprobe.analyses.controls.analysis import CONTROLS
from wordprobe.analyses.erasure.analysis import ERASURE
from wordprobe.analyses.floors.analysis import FLOORS
from wordprobe.analyses.further.analysis import FURTHER
from wordprobe.analyses.gaps.analysis import GAPS
from wordprobe.analyses.induce.analysis import INDUCE
from wordprobe.analyses.inputs.analysis import INPUTS
from wordprobe.analyses.knockout.analysis import KNOCKOUT
from wordprobe.analyses.leaderboard.analysis import LEADERBOARD
from wordprobe.analyses.probe.analysis import PROBE
from wordprobe.analyses.tuning.analysis import TUNING
from wordprobe.study.cells import Cell
from wordprobe.study.study import Study

ANALYSES = [
    LEADERBOARD,
    GAPS,
    FLOORS,
    ATTENTION,
    PROBE,
    TUNING,
    KNOCKOUT,
    ERASURE,
    INDUCE,
    CONTROLS,
    FURTHER,
    INPUTS,
    COMPARISON,
]

STAGE_KINDS = {kind.name: kind for analysis in ANALYSES for kind in analysis.stages}


def make_cells(study: Study) -> list[Cell]:
    return [cell for analysis in ANALYSES for cell in analysis.cells(study)]
