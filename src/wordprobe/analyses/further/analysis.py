"""Further models go through both probes, on the base model's sentences."""

from collections.abc import Iterator

from wordprobe.analyses.further.cells import (
    OTHER_TOKENS,
    TUNED_ELSEWHERE,
    UNLIKE_FIRST,
    caveats,
    make_cells,
    require_same_depth,
)
from wordprobe.analyses.further.figures import make_pictures
from wordprobe.analyses.further.keys import FurtherKeys, further_models, problems
from wordprobe.analyses.gaps.analysis import gaps_cost
from wordprobe.analyses.gaps.tables import MEASURE_TERMS
from wordprobe.analyses.probe.analysis import unused_keys
from wordprobe.analyses.probe.costs import features_cost, probe_cost
from wordprobe.config import Params
from wordprobe.models.checkpoints import Checkpoint
from wordprobe.models.settings import Snapshot
from wordprobe.study.analysis import Analysis, ModelMaker, StageKind
from wordprobe.study.cells import Origin
from wordprobe.study.exhibits import Table
from wordprobe.study.study import Study
from wordprobe.study.workload import Cost, Workload


def _probes_cost(workload: Workload, origin: Origin) -> Cost:
    """The dump's disk is needed only while the stage runs."""
    costs = [cost(workload, origin) for cost in (features_cost, probe_cost, gaps_cost)]
    size = sum(cost.bytes + cost.passing_bytes for cost in costs)
    return Cost(sum(cost.seconds for cost in costs), passing_bytes=size)


def _try_further(params: Params, name: str, further: Checkpoint, base: Checkpoint) -> None:
    if further_models(params)[name].tuned_from_base:
        require_same_depth(name, *(c.config().num_hidden_layers for c in (further, base)))


def _notes(study: Study) -> Iterator[str]:
    for origin, snapshot in study.results("further_snapshot", Snapshot).items():
        revision = f", revision {snapshot.revision}" if snapshot.revision else ""
        yield f"{study.params.display_name(origin.model)} is {snapshot.name}{revision}."


FURTHER = Analysis(
    keys=FurtherKeys,
    problems=problems,
    try_further=_try_further,
    stages=(
        StageKind(
            "further_snapshot",
            "wordprobe.analyses.further.snapshot_stage",
            arguments=("model",),
            settings={
                "name": "further_models.{model}.name",
                "revision": "further_models.{model}.revision",
                "revisions": "model.revisions",
            },
            runs_model=True,
            makes_model=ModelMaker(lambda *_: 1, caveats=caveats),
            cost=lambda workload, _: Cost(bytes=workload.model_bytes),
            unused=lambda *_: ["model.revisions"],  # the one that was taken is among its sources
        ),
        StageKind(
            "further_probes",
            "wordprobe.analyses.further.probes_stage",
            arguments=("model", "corpus"),
            settings={"seed": "seed", "features": "features", "probe": "probe", "gaps": "gaps"},
            stands_for=("probe", "gaps"),
            runs_model=True,
            cost=_probes_cost,
            unused=unused_keys,
        ),
    ),
    cells=make_cells,
    tables=(
        Table(
            "series",
            "Over the steps",
            "step",
            "The gap probe, at the layer that is best on dev for each step.",
            MEASURE_TERMS,
        ),
    ),
    marks={TUNED_ELSEWHERE: "§", OTHER_TOKENS: "¶", UNLIKE_FIRST: "¶"},
    pictures=make_pictures,
    notes=_notes,
)
