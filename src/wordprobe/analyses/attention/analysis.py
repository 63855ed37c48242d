"""Which heads attend along words?"""

from collections.abc import Iterator

from wordprobe.analyses.attention.cells import budget, make_cells
from wordprobe.analyses.attention.figures import make_pictures
from wordprobe.analyses.attention.results import AttentionResult
from wordprobe.analyses.attention.settings import Attention
from wordprobe.progress import counted
from wordprobe.settings import Settings
from wordprobe.study.analysis import Analysis, StageKind
from wordprobe.study.cells import Origin
from wordprobe.study.exhibits import Table
from wordprobe.study.study import Study
from wordprobe.study.workload import Cost, Workload


class AttentionKeys(Settings):
    attention: Attention


def _cost(workload: Workload, origin: Origin) -> Cost:
    available = sum(map(len, workload.corpus(origin.corpus).for_attention))
    wanted = workload.params.part(AttentionKeys).attention.characters or available
    return Cost(workload.forward_seconds(min(available, wanted)))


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
    tables=(
        Table(
            "attention",
            "Attention",
            "layer",
            "The largest mean weight among a layer's heads, in percent.",
            number=1,
            decimals=1,
            crowded=True,
        ),
        Table(
            "heads",
            "Best heads",
            "pattern",
            "Each pattern's best head, beside even attention and the same head on other pairs at "
            "the same distances (matched). Coverage is the share of pairs that could be counted.",
            decimals=1,
            in_terminal=True,
        ),
        Table(
            "wordheads",
            "Word heads",
            "pattern",
            "The head with the largest excess over its distance-matched baseline.",
            decimals=1,
        ),
        Table(
            "offsets",
            "Attention by offset",
            "offset",
            "Figure 2's values.",
            decimals=1,
            transposed=True,
        ),
    ),
    pictures=make_pictures,
    notes=_notes,
)
