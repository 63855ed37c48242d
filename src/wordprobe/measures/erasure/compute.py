"""Erasure: a model's own loss when a layer no longer holds the tags, and whether they return.

The eraser is LEACE (Belrose et al. 2023). A masked model is changed at every character of masked
text, and a decoder at the last token of every unit.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from concept_erasure import LeaceEraser
from torch import Tensor

from wordprobe.corpora.copies import count_different
from wordprobe.corpora.prepared import Corpus
from wordprobe.corpora.records import SPLITS, make_shards, within_budget
from wordprobe.errors import WordprobeError
from wordprobe.jobs import Job
from wordprobe.models.devices import exact_float32
from wordprobe.models.interventions import Start
from wordprobe.models.masking import Batch, Query, clozes, read_queries, require_maskable
from wordprobe.models.model import Model
from wordprobe.models.refusals import CannotMeasureError
from wordprobe.models.shards import Pass, Shard, resumable
from wordprobe.scores.intervals import Estimate, ratio_replicates
from wordprobe.scores.linear import control_tags, fitting_device, solve
from wordprobe.scores.words import TAGS, Gold, estimates, require_trainable
from wordprobe.storage import Floats, Ints, require_space

from . import Erasure
from .results import ErasedLayer, ErasureResult

INTACT = "intact"
NONE = np.zeros(0, dtype=np.int64)


class ProbedInput(NamedTuple):
    """One input. Its places are changed and probed, and each may have a loss of its own."""

    query: Query
    characters: Ints  # whose tags its places have, among those of the shard
    reads: Ints  # the places at which `targets` are predicted
    targets: Ints
    owners: Ints  # for each target, which of the query's places its loss belongs to


@exact_float32()
def compute(model: Model, corpus: Corpus, settings: Erasure, context: Job) -> ErasureResult:
    """Fit the erasers on train and the probes on dev, and score on test.

    On the eraser's own sentences a probe must fail, whatever is left of the tags in other text.
    """
    splits = {
        split: within_budget(sentences, getattr(settings.characters, split))
        for split, sentences in corpus.splits.items()
    }
    seed, c = context.seed, context.needs["probe.c"]
    texts = [sentence.text for sentence in splits["test"]]
    layers = model.layers(settings.erased_layers(model.depth))
    result = ErasureResult(
        different_sentences=count_different(texts),
        characters={split: sum(map(len, sentences)) for split, sentences in splits.items()},
        tokenization=model.aligner.tokenization(texts),
        layers=dict.fromkeys(layers, ErasedLayer()),
    )
    try:
        _require_erasable(model)
    except CannotMeasureError as error:
        return context.refused(error, result)
    train, dev, test = (Gold(splits[split]) for split in SPLITS)
    require_trainable(train, "Erasure's training set")
    require_trainable(dev, "Erasure's dev set")
    size = _stored_bytes(model, layers, *result.characters.values())
    require_space(context.work, size, "lower erasure's `characters`")

    def run(one_pass: Pass, split: str) -> Callable[[str], Tensor]:
        shards = make_shards(splits[split], passes=1 + len(layers))
        return resumable(one_pass, model, shards, context.work / split, f"Erasure, {split}")

    read = {split: list(readings(model, splits[split], seed)) for split in SPLITS}
    at = {split: np.concatenate([NONE, *(r.characters for r in read[split])]) for split in SPLITS}
    scored = np.concatenate([NONE, *(r.characters[np.unique(r.owners)] for r in read["test"])])
    if not all(map(len, at.values())):
        raise WordprobeError("Erasure's sentences leave no token to change. Give more text.")
    on_train = run(partial(intact_vectors, layers, seed), "train")
    edits: dict[int, Edit] = {}
    controls: dict[int, Edit] = {}
    for layer in layers:
        vectors = on_train(vectors_name(INTACT, layer))
        edits[layer], controls[layer] = fit_edits(
            vectors, train.tags[at["train"]], control_tags(train, train, seed)[at["train"]]
        )
    on_dev = run(partial(edited_passes, edits, {}, seed), "dev")
    on_test = run(partial(edited_passes, edits, controls, seed), "test")
    masked, dev_tags = test.per_sentence(scored), dev.tags[at["dev"]]

    def loss(name: str) -> Floats:
        bits = np.bincount(test.sentence_of(at["test"]), on_test(name).numpy(), len(test.starts))
        return ratio_replicates(bits, masked, int(test.identity, 16))

    def accuracy(guesses: Ints) -> Estimate:
        right = at["test"][guesses == test.tags[at["test"]]]
        ratio = test.per_sentence(right), test.per_sentence(at["test"])
        return estimates([{"tags": ratio}], test.identity)["tags"]

    device = fitting_device(model.compute)

    def probed(erased: int | str, layer: int) -> Estimate:
        vectors = on_dev(vectors_name(erased, layer))
        probe = solve(lambda: [vectors], torch.from_numpy(dev_tags), c, device)
        return accuracy(probe.logits(on_test(vectors_name(erased, layer))).argmax(1).numpy())

    def erased_layer(layer: int) -> ErasedLayer:
        tags, control = (
            loss(bits_name(layer)),
            loss(bits_name(layer, is_control=True)),
        )
        return ErasedLayer(
            tags=Estimate.of(tags - intact),
            control=Estimate.of(control - intact),
            beyond_control=Estimate.of(tags - control),
            accuracy={later: probed(layer, later) for later in range(layer, model.depth + 1)},
        )

    intact, upwards = loss(bits_name(INTACT)), range(layers[0], model.depth + 1)
    measured = {
        "layers": {layer: erased_layer(layer) for layer in layers},
        "causal": model.causal,
        "masked": int(masked.sum()),
        "intact": Estimate.of(intact),
        "intact_accuracy": {layer: probed(INTACT, layer) for layer in upwards},
        "commonest_tag": accuracy(np.full_like(at["test"], np.bincount(dev_tags).argmax())),
    }
    return result.model_copy(update=measured)


@dataclass(frozen=True)
class Edit:
    """Moves vectors the way that `eraser` does, `scale` times as far."""

    eraser: LeaceEraser
    scale: float = 1

    def __call__(self, vectors: Tensor) -> Tensor:
        exact = vectors.cpu().double()  # not every device has doubles
        return torch.lerp(exact, self.eraser(exact), self.scale).to(vectors)

    def mean_length(self, vectors: Tensor) -> float:
        return float((self(vectors) - vectors).norm(dim=1).mean())


def fit_edits(vectors: Tensor, tags: Ints, control_tags: Ints) -> tuple[Edit, Edit]:
    """The edit that erases `tags` from [characters, width], and that of the control."""

    def fit(labels: Ints) -> LeaceEraser:
        one_hot = torch.nn.functional.one_hot(torch.from_numpy(labels), len(TAGS))
        return LeaceEraser.fit(vectors.double(), one_hot)

    edit, control = Edit(fit(tags)), Edit(fit(control_tags))
    if not (length := control.mean_length(vectors)):
        raise WordprobeError("Erasure's control has nothing to erase. Give more training text.")
    return edit, Edit(control.eraser, edit.mean_length(vectors) / length)


def vectors_name(erased: int | str, layer: int) -> str:
    return f"vectors/{erased}/{layer}"


def bits_name(erased: int | str, is_control: bool = False) -> str:
    return f"control_bits/{erased}" if is_control else f"bits/{erased}"


def intact_vectors(
    layers: Sequence[int], seed: int, model: Model, shard: Shard
) -> dict[str, Tensor]:
    def read(batch: Batch) -> dict[str, Tensor]:
        starts = batch.starts(layers).values()
        return {vectors_name(INTACT, start.layer): start.states[batch.rows] for start in starts}

    return read_queries(model, [r.query for r in readings(model, shard, seed)], read)


def edited_passes(
    edits: Mapping[int, Edit],
    controls: Mapping[int, Edit],
    seed: int,
    model: Model,
    shard: Shard,
) -> dict[str, Tensor]:
    """The vectors from each edited layer up, and each pass's bits at every place."""
    head, posed = model.head, list(readings(model, shard, seed))

    def read(batch: Batch) -> Iterator[tuple[str, Tensor]]:
        chosen = [posed[index] for index in batch.indices]
        reads, targets = (
            batch.rows_of(r.reads for r in chosen),
            batch.joined(r.targets for r in chosen),
        )
        firsts = np.cumsum([0, *(len(r.characters) for r in chosen)])
        owners = torch.from_numpy(
            np.concatenate([n + r.owners for n, r in zip(firsts, chosen, strict=False)])
        )

        def bits(last: Tensor) -> Tensor:
            return torch.zeros(firsts[-1]).index_add(0, owners, head.bits(last, targets).cpu())

        def edited(layer: int, edit: Edit) -> Start:
            states = starts[layer].states
            return Start(layer, states.index_put((batch.rows,), edit(states[batch.rows])))

        starts = batch.starts(range(min(edits), model.depth + 1))
        for layer, start in starts.items():
            yield vectors_name(INTACT, layer), start.states[batch.rows]
        yield bits_name(INTACT), bits(starts[model.depth].states[reads])
        for erased, edit in edits.items():
            for layer, states in batch.layers(edited(erased, edit)):
                yield vectors_name(erased, layer), states[batch.rows]
            yield bits_name(erased), bits(states[reads])
        for erased, control in controls.items():
            yield (
                bits_name(erased, is_control=True),
                bits(batch.last(edited(erased, control), rows=reads)),
            )

    return read_queries(model, [r.query for r in posed], lambda batch: dict(read(batch)))


def _require_erasable(model: Model) -> None:
    model.check_head()
    if not model.causal:
        require_maskable(model.aligner)
    model.check_interventions()


def readings(model: Model, shard: Shard, seed: int) -> Iterator[ProbedInput]:
    if model.causal:
        yield from _next_units(model, shard)
        return
    for cloze in clozes(model.aligner, shard, seed):
        places = cloze.piece.of_character
        query, characters = Query(cloze.query.ids, places), cloze.start + np.arange(len(places))
        yield ProbedInput(
            query, characters, cloze.query.places, cloze.targets, np.flatnonzero(cloze.is_masked)
        )


def _next_units(model: Model, shard: Shard) -> Iterator[ProbedInput]:
    """A unit has its last character's tag, and the loss of the next unit if that is known."""
    aligner, offset = model.aligner, 0
    for sentence in shard:
        tokens = aligner.tokens(sentence.text)
        for piece in aligner.pieces(tokens):
            # The very first token holds a decoder's spare attention, and not its text.
            units = [unit for unit in aligner.units(tokens, piece) if unit.places.stop > 1]
            ids = np.array(piece.ids)
            scored = [
                (owner, place)
                for owner, unit in enumerate(units[1:])
                if aligner.unknown not in ids[unit.places]
                for place in unit.places
            ]
            owners, places = np.array(scored, dtype=np.int64).reshape(-1, 2).T
            if units:
                query = Query(piece.ids, np.array([unit.places[-1] for unit in units]))
                characters = offset + np.array([unit.end - 1 for unit in units])
                yield ProbedInput(query, characters, places - 1, ids[places], owners)
        offset += len(sentence)


def _stored_bytes(model: Model, layers: Sequence[int], train: int, dev: int, test: int) -> int:
    # Probes read from the lowest of `layers` up when intact, and from each up when it is erased.
    probed = sum(model.depth - layer + 1 for layer in [layers[0], *layers])
    return torch.float32.itemsize * model.width * (train * len(layers) + (dev + test) * probed)
