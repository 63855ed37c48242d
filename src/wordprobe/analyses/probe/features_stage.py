"""Dump a model's vectors for a corpus."""

from wordprobe import layout
from wordprobe.analyses.probe.features import write_dump
from wordprobe.analyses.probe.settings import Features
from wordprobe.context import Context
from wordprobe.corpora.prepared import load_splits
from wordprobe.models.opening import open_encoder
from wordprobe.models.settings import Loading
from wordprobe.storage import link_or_copy


def run(context: Context, model: str, corpus: str, *, features: Features, loading: Loading) -> None:
    splits = load_splits(layout.probe_splits(corpus))
    for index, folder in enumerate(layout.runs(layout.model(model))):
        encoder = open_encoder(context, folder, loading)
        write_dump(encoder, splits, features, layout.run(context.work_folder(), index))
        del encoder  # or two models would be held at once
    link_or_copy(context.work_folder(), layout.features(model, corpus))  # a kill must find it again
