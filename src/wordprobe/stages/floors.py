"""Score the baselines that need no model."""

from wordprobe import layout
from wordprobe.analyses.floors.floors import measure_floors
from wordprobe.corpora.prepared import load_splits
from wordprobe.stages.context import Context


def run(context: Context, corpus: str) -> None:
    splits = load_splits(layout.probe_splits(corpus))
    measure_floors(splits, context.params.probe.decoding).save(layout.result("floors", corpus))
