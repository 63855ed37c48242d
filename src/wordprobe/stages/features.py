"""Dump a model's vectors for a corpus."""

import shutil

from wordprobe import layout
from wordprobe.analyses.probe.features import write_dump
from wordprobe.corpora.prepared import load_splits
from wordprobe.stages.context import Context
from wordprobe.stages.models import open_encoder


def run(context: Context, model: str, corpus: str) -> None:
    splits, unfinished = load_splits(layout.probe_splits(corpus)), context.work / "dump"
    for index, folder in enumerate(layout.runs(layout.model(model))):
        target = layout.run(unfinished, index)
        write_dump(open_encoder(context, folder), splits, context.params.features, target)
    shutil.move(unfinished, layout.features(model, corpus))
