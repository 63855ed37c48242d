"""What do the vectors add to n-grams, for any model and at any budget?"""

from collections.abc import Iterator

from wordprobe.analyses.gaps.cells import MATCHED_AT_ONCE, NEVER_MATCHED, budget, make_cells
from wordprobe.analyses.gaps.figures import make_pictures
from wordprobe.analyses.gaps.findings import make_findings
from wordprobe.analyses.gaps.settings import Gaps
from wordprobe.analyses.gaps.tables import TABLES
from wordprobe.analyses.probe.keys import ProbeKeys
from wordprobe.config import Params
from wordprobe.settings import Settings
from wordprobe.study.analysis import Analysis, StageKind
from wordprobe.study.cells import Origin
from wordprobe.study.workload import Cost, Workload


class GapKeys(Settings):
    gaps: Gaps = Gaps()


def _problems(params: Params) -> Iterator[str]:
    layer, dumped = params.part(GapKeys).gaps.curve.layer, params.part(ProbeKeys).features.layers
    if layer is not None and dumped and layer not in dumped:
        yield f"gaps.curve.layer: {layer} is not in `features.layers`. Add it there, or set null"


def gaps_cost(workload: Workload, origin: Origin) -> Cost:
    from wordprobe.analyses.gaps.costs import cost

    return cost(workload, origin.corpus, workload.params.part(GapKeys).gaps)


GAPS = Analysis(
    keys=GapKeys,
    problems=_problems,
    stages=(
        StageKind(
            "gaps",
            "wordprobe.analyses.gaps.stage",
            arguments=("model", "corpus"),
            settings={"gaps": "gaps", "c": "probe.c", "c_choices": "probe.c_choices"},
            can_be_skipped=True,
            runs_model=True,
            cost=gaps_cost,
            budget=budget,
        ),
    ),
    cells=make_cells,
    tables=TABLES,
    marks={NEVER_MATCHED: "+", MATCHED_AT_ONCE: "*"},
    pictures=make_pictures,
    findings=make_findings,
)
