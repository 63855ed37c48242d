"""How well can words be read from each layer?"""

from wordprobe.analyses.probe.cells import budget, make_cells
from wordprobe.analyses.probe.costs import features_cost, probe_cost
from wordprobe.analyses.probe.figures import make_pictures
from wordprobe.analyses.probe.findings import make_findings
from wordprobe.analyses.probe.keys import ProbeKeys, problems
from wordprobe.analyses.probe.tables import TABLES, curves_file
from wordprobe.study.analysis import Analysis, StageKind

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
        ),
    ),
    cells=make_cells,
    tables=TABLES,
    pictures=make_pictures,
    findings=make_findings,
    files=curves_file,
)
