"""Erasure on a corpus's splits, from the passes to the result."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from wordprobe.analyses.erasure import passes
from wordprobe.analyses.erasure.erasers import Edit, fit_edits
from wordprobe.analyses.erasure.results import ErasedLayer, ErasureResult
from wordprobe.analyses.erasure.sizes import stored_bytes
from wordprobe.analyses.probe.checks import control_tags
from wordprobe.analyses.probe.solver import solve
from wordprobe.analyses.probe.workplace import fitting_device
from wordprobe.corpora.records import Splits
from wordprobe.models.devices import exact_float32
from wordprobe.models.masking import require_masked_lm
from wordprobe.models.model import Model
from wordprobe.models.shards import Pass, make_shards, resumable
from wordprobe.scores.intervals import Estimate, ratio_replicates
from wordprobe.scores.words import Gold, estimates, require_trainable
from wordprobe.storage import Floats, Ints, require_space


def without_values(encoder: Model, splits: Splits, layers: Sequence[int]) -> ErasureResult:
    texts = [sentence.text for sentence in splits["test"]]
    return ErasureResult(
        different_sentences=len(set(texts)),
        characters={split: sum(map(len, sentences)) for split, sentences in splits.items()},
        tokenization=encoder.aligner.tokenization(texts),
        layers=dict.fromkeys(layers, ErasedLayer()),
    )


@exact_float32()
def erase(
    encoder: Model, splits: Splits, layers: Sequence[int], c: float, seed: int, work: Path
) -> ErasureResult:
    """Fit the erasers on train and the probes on dev, and score on test.

    On the eraser's own sentences a probe must fail, whatever is left of the tags in other text.
    Raises `CannotMeasureError` for a model that restores no masked character.
    """
    require_masked_lm(encoder)
    train, dev, test = (Gold(splits[split]) for split in ("train", "dev", "test"))
    require_trainable(train, "Erasure's training set")
    require_trainable(dev, "Erasure's dev set")
    result = without_values(encoder, splits, layers)
    size = stored_bytes(layers, encoder.depth, encoder.width, *result.characters.values())
    require_space(work, size, "lower erasure's `characters`")

    def run(job: Pass, split: str) -> Callable[[str], Tensor]:
        shards = make_shards(splits[split], passes=1 + len(layers))
        return resumable(job, encoder, shards, work / split, f"Erasure, {split}")

    on_train = run(partial(passes.intact_vectors, layers, seed), "train")
    edits: dict[int, Edit] = {}
    controls: dict[int, Edit] = {}
    for layer in layers:
        vectors = on_train(passes.vectors_name(passes.INTACT, layer))
        edits[layer], controls[layer] = fit_edits(
            vectors, train.tags, control_tags(train, train, seed)
        )
    on_dev = run(partial(passes.edited_passes, edits, {}, seed), "dev")
    on_test = run(partial(passes.edited_passes, edits, controls, seed), "test")
    masked = test.per_sentence(np.flatnonzero(on_test(passes.IS_MASKED).numpy()))

    def loss(name: str) -> Floats:
        bits = np.add.reduceat(on_test(name).double().numpy(), test.starts)
        return ratio_replicates(bits, masked, int(test.identity, 16))

    def accuracy(guesses: Ints) -> Estimate:
        return estimates([{"tags": test.accuracy(guesses, test.tags)}], test.identity)["tags"]

    device = fitting_device(encoder.compute)

    def probed(erased: int | str, layer: int) -> Estimate:
        vectors = on_dev(passes.vectors_name(erased, layer))
        probe = solve(lambda: [vectors], torch.from_numpy(dev.tags), c, device)
        return accuracy(probe.logits(on_test(passes.vectors_name(erased, layer))).argmax(1).numpy())

    def erased_layer(layer: int) -> ErasedLayer:
        tags, control = (
            loss(passes.bits_name(layer)),
            loss(passes.bits_name(layer, is_control=True)),
        )
        return ErasedLayer(
            tags=Estimate.of(tags - intact),
            control=Estimate.of(control - intact),
            beyond_control=Estimate.of(tags - control),
            accuracy={later: probed(layer, later) for later in range(layer, encoder.depth + 1)},
        )

    intact, upwards = loss(passes.bits_name(passes.INTACT)), range(layers[0], encoder.depth + 1)
    measured = {
        "layers": {layer: erased_layer(layer) for layer in layers},
        "masked": int(masked.sum()),
        "intact": Estimate.of(intact),
        "intact_accuracy": {layer: probed(passes.INTACT, layer) for layer in upwards},
        "commonest_tag": accuracy(np.full_like(test.tags, np.bincount(dev.tags).argmax())),
    }
    return result.model_copy(update=measured)
