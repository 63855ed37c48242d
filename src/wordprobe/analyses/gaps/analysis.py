"""What do the vectors add to n-grams, for any model and at any budget?"""

from collections.abc import Iterator

import numpy as np

from wordprobe.analyses.gaps.cells import MATCHED_AT_ONCE, NEVER_MATCHED, budget, make_cells
from wordprobe.analyses.gaps.figures import make_pictures
from wordprobe.analyses.gaps.findings import make_findings
from wordprobe.analyses.gaps.settings import Gaps
from wordprobe.analyses.gaps.tables import TABLES
from wordprobe.analyses.probe.costs import numbers_per_character
from wordprobe.analyses.probe.keys import ProbeKeys
from wordprobe.config import Params
from wordprobe.settings import Settings
from wordprobe.study.analysis import Analysis, StageKind
from wordprobe.study.cells import Origin
from wordprobe.study.workload import Cost, Workload

SOLVER_SECONDS = 2.5e-7  # per stored number
NGRAM_SECONDS = 1e-4  # per character


class GapKeys(Settings):
    gaps: Gaps = Gaps()


def _problems(params: Params) -> Iterator[str]:
    layer, dumped = params.part(GapKeys).gaps.curve.layer, params.part(ProbeKeys).features.layers
    if layer is not None and dumped and layer not in dumped:
        yield f"gaps.curve.layer: {layer} is not in `features.layers`. Add it there, or set null"


def gaps_cost(workload: Workload, origin: Origin) -> Cost:
    gaps, keys = workload.params.part(GapKeys).gaps, workload.params.part(ProbeKeys)
    train, dev, test = workload.corpus(origin.corpus).summary.characters
    train, dev = (min(size, gaps.characters or size) for size in (train, dev))
    numbers = numbers_per_character(workload)
    seconds = train * numbers * SOLVER_SECONDS * max(len(keys.probe.c_choices), 1)
    seconds += (train + sum(gaps.curve.ngram_sizes)) * NGRAM_SECONDS
    if keys.features.store:
        return Cost(seconds)
    size = (train + dev + test) * numbers * np.dtype(keys.features.dtype).itemsize
    return Cost(seconds + workload.forward_seconds(train + dev + test), size)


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
