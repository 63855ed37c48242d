"""Probe each layer of a model on a corpus, and of each checkpoint on the way to that model."""

import os
import shutil
from pathlib import Path

from wordprobe import layout
from wordprobe.analyses.probe.dumps import DumpInfo
from wordprobe.analyses.probe.features import Dump, LiveVectors, Vectors, write_dump
from wordprobe.analyses.probe.probes import Prober
from wordprobe.analyses.probe.saved import make_card, save_probes
from wordprobe.analyses.probe.settings import Features, Probe
from wordprobe.context import Context
from wordprobe.corpora.prepared import load_splits
from wordprobe.corpora.records import Splits
from wordprobe.encoder.checkpoints import Checkpoint
from wordprobe.encoder.opening import open_encoder
from wordprobe.encoder.settings import Loading


def run(
    context: Context, model: str, corpus: str, *, seed: int, probe: Probe, loading: Loading
) -> None:
    probe_dumps(context, model, corpus, layout.features(model, corpus), seed, probe, loading)


def probe_dumps(
    context: Context,
    model: str,
    corpus: str,
    dumps: Path,
    seed: int,
    probe: Probe,
    loading: Loading,
) -> None:
    splits = load_splits(layout.probe_splits(corpus))
    prober = Prober(splits, probe, seed)
    unchecked = probe.model_copy(update={"selectivity": False, "description_length": False})
    along = {step: Prober(splits, unchecked, seed) for step in layout.steps(layout.model(model))}
    for index, folder in enumerate(layout.runs(layout.model(model))):
        vectors: Vectors = Dump(layout.run(dumps, index))
        if not vectors.info.stored:
            vectors = _fresh_vectors(context, folder, loading, splits, vectors.info)
        probes, best_layer = prober.fit(vectors)
        target = layout.run(layout.probes(model, corpus), index)
        relative = os.path.relpath(folder, target).replace(os.sep, "/")
        card = make_card(relative, Checkpoint(folder, loading), vectors.info, best_layer)
        save_probes(target, card, probes)
        for step, earlier in along.items():
            checkpoint = layout.step(folder, step)
            earlier.fit(_fresh_vectors(context, checkpoint, loading, splits, vectors.info))
    by_step = {step: earlier.result().runs for step, earlier in along.items()}
    result = prober.result().model_copy(update={"by_step": by_step})
    result.save(layout.result("probe", model, corpus))


def _fresh_vectors(
    context: Context, folder: Path, loading: Loading, splits: Splits, like: DumpInfo
) -> Vectors:
    """A checkpoint's vectors. If they need a dump, it takes the place of the one before."""
    encoder = open_encoder(context, folder, loading, use_cluster=like.stored)
    if not like.stored:
        return LiveVectors(encoder, splits, like)
    dump = context.work_folder() / "dump"
    shutil.rmtree(dump, ignore_errors=True)
    write_dump(encoder, splits, Features.of(like), dump)
    return Dump(dump)
