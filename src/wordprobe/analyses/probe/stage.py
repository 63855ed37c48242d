"""Probe each layer of a model on a corpus."""

import os

from wordprobe import layout
from wordprobe.analyses.probe.features import Dump, LiveVectors, Vectors
from wordprobe.analyses.probe.probes import Prober
from wordprobe.analyses.probe.saved import make_card, save_probes
from wordprobe.analyses.probe.settings import Probe
from wordprobe.context import Context
from wordprobe.corpora.prepared import load_splits
from wordprobe.encoder.checkpoints import Checkpoint
from wordprobe.encoder.opening import open_encoder
from wordprobe.encoder.settings import Loading


def run(
    context: Context, model: str, corpus: str, *, seed: int, probe: Probe, loading: Loading
) -> None:
    splits = load_splits(layout.probe_splits(corpus))
    prober = Prober(splits, probe, seed)
    for index, folder in enumerate(layout.runs(layout.model(model))):
        vectors: Vectors = Dump(layout.run(layout.features(model, corpus), index))
        if not vectors.info.stored:
            encoder = open_encoder(context, folder, loading, use_cluster=False)
            vectors = LiveVectors(encoder, splits, vectors.info)
        probes, best_layer = prober.fit(vectors)
        target = layout.run(layout.probes(model, corpus), index)
        relative = os.path.relpath(folder, target).replace(os.sep, "/")
        card = make_card(relative, Checkpoint(folder, loading), vectors.info, best_layer)
        save_probes(target, card, probes)
    prober.result().save(layout.result("probe", model, corpus))
