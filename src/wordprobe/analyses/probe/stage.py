"""Probe each layer of a model on a corpus, and of each checkpoint on the way to that model."""

import os
from functools import partial
from pathlib import Path

from wordprobe import layout
from wordprobe.analyses.probe.dumps import DumpInfo
from wordprobe.analyses.probe.features import Dump, LiveVectors, Vectors, write_dump
from wordprobe.analyses.probe.probes import Prober
from wordprobe.analyses.probe.results import ProbeRun
from wordprobe.analyses.probe.saved import make_card, save_probes
from wordprobe.analyses.probe.settings import Features, Probe
from wordprobe.analyses.probe.workplace import Workplace
from wordprobe.context import Context
from wordprobe.corpora.prepared import load_splits
from wordprobe.corpora.records import Splits
from wordprobe.models.checkpoints import Checkpoint
from wordprobe.models.opening import open_encoder
from wordprobe.models.settings import Loading
from wordprobe.storage import remove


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
    by_step: dict[int, list[ProbeRun]] = {step: [] for step in layout.steps(layout.model(model))}

    def probe_step(checkpoint: Path, like: DumpInfo, place: Workplace) -> ProbeRun:
        earlier = Prober(splits, unchecked, seed)
        earlier.fit(_fresh_vectors(context, checkpoint, loading, splits, like), place)
        return earlier.result().runs[0]

    for index, folder in enumerate(layout.runs(layout.model(model))):
        vectors: Vectors = Dump(layout.run(dumps, index))
        if not vectors.info.stored:
            vectors = _fresh_vectors(context, folder, loading, splits, vectors.info)
        place = Workplace.of_stage(context) / "probes" / index
        probes, best_layer = prober.fit(vectors, place)
        target = layout.run(layout.probes(model, corpus), index)
        relative = os.path.relpath(folder, target).replace(os.sep, "/")
        card = make_card(relative, Checkpoint(folder, loading), vectors.info, best_layer)
        save_probes(target, card, probes)
        for step, runs in by_step.items():
            checkpoint, at_step = layout.step(folder, step), place / f"step{step}"
            fit = partial(probe_step, checkpoint, vectors.info, at_step)
            runs.append(at_step.kept.record(ProbeRun, fit))
            remove(_step_dump(context, checkpoint))
    result = prober.result().model_copy(update={"by_step": by_step})
    result.save(layout.result("probe", model, corpus))


def _fresh_vectors(
    context: Context, folder: Path, loading: Loading, splits: Splits, like: DumpInfo
) -> Vectors:
    """A checkpoint's vectors."""
    encoder = open_encoder(context, folder, loading, use_cluster=like.stored)
    if not like.stored:
        return LiveVectors(encoder, splits, like)
    dump = _step_dump(context, folder)
    write_dump(encoder, splits, Features.of(like), dump)
    return Dump(dump)


def _step_dump(context: Context, checkpoint: Path) -> Path:
    return context.work_folder() / checkpoint
