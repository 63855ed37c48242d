"""Does the probe beat what can be had without a language model?"""

from math import ceil

from wordprobe.analyses.floors.cells import make_cells
from wordprobe.analyses.floors.findings import make_findings
from wordprobe.analyses.floors.tables import TABLES
from wordprobe.analyses.inputs.cells import corpus_budget
from wordprobe.corpora.pools import within_budget
from wordprobe.corpora.records import SPLITS
from wordprobe.study.analysis import Analysis, StageKind
from wordprobe.study.cells import Origin
from wordprobe.study.stopwatch import seconds_of
from wordprobe.study.workload import Cost, Workload

LEAST_TRIED, SHARE_TRIED = 60_000, 0.05  # of the training characters


def _cost(workload: Workload, origin: Origin) -> Cost:
    from wordprobe.analyses.floors.floors import measure_floors

    prepared = workload.corpus(origin.corpus)
    sizes = dict(zip(SPLITS, prepared.summary.characters, strict=True))
    share = min(max(LEAST_TRIED / sizes["train"], SHARE_TRIED), 1)
    part = {s: within_budget(prepared.splits[s], ceil(share * size)) for s, size in sizes.items()}
    seconds = seconds_of(lambda: measure_floors(part, "boundary")) / share
    return Cost(seconds + workload.reading_seconds(origin.corpus, sum(sizes.values())))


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
