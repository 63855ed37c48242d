"""Does the probe beat what can be had without a language model?"""

from wordprobe.analyses.floors.cells import make_cells
from wordprobe.analyses.floors.findings import make_findings
from wordprobe.analyses.floors.tables import TABLES
from wordprobe.analyses.inputs.cells import corpus_budget
from wordprobe.study.analysis import Analysis, StageKind
from wordprobe.study.cells import Origin
from wordprobe.study.workload import Cost, Workload


def _cost(workload: Workload, origin: Origin) -> Cost:
    from wordprobe.analyses.floors.costs import cost

    return cost(workload, origin.corpus)


FLOORS = Analysis(
    stages=(
        StageKind(
            "floors",
            "wordprobe.analyses.floors.stage",
            arguments=("corpus",),
            settings={"decoding": "probe.decoding"},
            can_be_skipped=True,
            cost=_cost,
            budget=corpus_budget,
        ),
    ),
    cells=make_cells,
    tables=TABLES,
    findings=make_findings,
)
