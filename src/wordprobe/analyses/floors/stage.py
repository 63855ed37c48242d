"""Score the baselines that need no model."""

from wordprobe import layout
from wordprobe.analyses.floors.floors import measure_floors
from wordprobe.context import Context
from wordprobe.corpora.prepared import load_splits
from wordprobe.scores.words import Decoding
from wordprobe.storage import Kept


def run(context: Context, corpus: str, *, decoding: Decoding) -> None:
    splits = load_splits(layout.probe_splits(corpus))
    measure_floors(splits, decoding, Kept(context.work_folder())).save(
        layout.result("floors", corpus)
    )
