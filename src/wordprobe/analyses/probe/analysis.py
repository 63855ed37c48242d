"""How well can words be read from each layer?"""

from collections.abc import Iterator

from wordprobe.analyses.probe.cells import budget, make_cells
from wordprobe.analyses.probe.costs import features_cost, probe_cost
from wordprobe.analyses.probe.figures import make_pictures
from wordprobe.analyses.probe.findings import make_findings
from wordprobe.analyses.probe.keys import ProbeKeys, problems
from wordprobe.analyses.probe.tables import TABLES, curves_file
from wordprobe.config import Params
from wordprobe.study.analysis import Analysis, StageKind
from wordprobe.study.cells import Origin


def unused_keys(params: Params, _origin: Origin) -> Iterator[str]:
    if params.part(ProbeKeys).probe.recipe != "paper":
        yield "probe.paper"


PROBE = Analysis(
    keys=ProbeKeys,
    problems=problems,
    stages=(
        StageKind(
            "features",
            "wordprobe.analyses.probe.features_stage",
            arguments=("model", "corpus"),
            settings={"features": "features"},
            runs_model=True,
            cost=features_cost,
        ),
        StageKind(
            "probe",
            "wordprobe.analyses.probe.stage",
            arguments=("model", "corpus"),
            settings={"seed": "seed", "probe": "probe"},
            runs_model=True,
            cost=probe_cost,
            budget=budget,
            unused=unused_keys,
        ),
    ),
    cells=make_cells,
    tables=TABLES,
    pictures=make_pictures,
    findings=make_findings,
    files=curves_file,
)
