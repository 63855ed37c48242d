"""Which heads attend along words?"""

from collections.abc import Iterator

from wordprobe.analyses.attention.cells import budget, make_cells
from wordprobe.analyses.attention.figures import make_pictures
from wordprobe.analyses.attention.results import AttentionResult
from wordprobe.analyses.attention.settings import Attention
from wordprobe.analyses.attention.tables import TABLES
from wordprobe.analyses.attention.viewer import make_widgets
from wordprobe.progress import counted
from wordprobe.settings import Settings
from wordprobe.study.analysis import Analysis, StageKind
from wordprobe.study.cells import Origin
from wordprobe.study.study import Study
from wordprobe.study.workload import Cost, Workload


class AttentionKeys(Settings):
    attention: Attention


def _cost(workload: Workload, origin: Origin) -> Cost:
    from wordprobe.analyses.attention.costs import cost

    return cost(workload, origin.corpus, workload.params.part(AttentionKeys).attention)


def _notes(study: Study) -> Iterator[str]:
    for origin, result in study.results("attention", AttentionResult).items():
        yield f"{origin.corpus}, attention: {result.sentences:,} sentences{counted(result.notes)}."


ATTENTION = Analysis(
    keys=AttentionKeys,
    stages=(
        StageKind(
            "attention",
            "wordprobe.analyses.attention.stage",
            arguments=("corpus",),
            settings={"seed": "seed", "attention": "attention"},
            can_be_skipped=True,
            runs_model=True,
            cost=_cost,
            budget=budget,
        ),
    ),
    cells=make_cells,
    tables=TABLES,
    pictures=make_pictures,
    widgets=make_widgets,
    notes=_notes,
)
