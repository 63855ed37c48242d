"""Steering: do a model's predictions follow its own sense of where a word ends?

The same character ends a word in one context and not in another. The *direction* is how its
vector differs between the two. The effect is how much more a push along that raises the loss of
what comes next within a word than across a boundary, by the loss's gradient.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby, product
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wordprobe.corpora.copies import count_different
from wordprobe.corpora.prepared import Corpus
from wordprobe.corpora.records import Sentence, chance, make_shards, within_budget
from wordprobe.jobs import Job
from wordprobe.models.devices import reusing_memory
from wordprobe.models.masking import Batch, Query, read_queries
from wordprobe.models.model import Model
from wordprobe.models.refusals import A_MASKED_MODEL, CannotMeasureError
from wordprobe.models.shards import Shard, resumable
from wordprobe.scores.intervals import ratio_replicates
from wordprobe.scores.scores import Score, Scores, Unit
from wordprobe.scores.words import Gold, is_punctuation
from wordprobe.storage import Floats, require_space

from . import Steering

EVERY = 5  # a masked model has every fifth unit masked, and so up to five rounds
BLOCK_SITES = 200  # text on one line would else be a single draw, and seem free of noise


class Site(NamedTuple):
    """A unit and the next one, which the model has not seen."""

    text: str  # of the first
    ends_word: bool
    place: int  # of the first's last token, whose vector is pushed
    reads: range  # the places at which the next unit is predicted
    targets: list[int]


class Input(NamedTuple):
    sentence: int
    ids: list[int]
    sites: list[Site]


def compute(model: Model, corpus: Corpus, settings: Steering, context: Job) -> Scores:
    seed = context.seed
    train = within_budget(corpus.train, settings.characters.train)
    test = within_budget(corpus.test, settings.characters.test)
    fed = model.aligner.tokenization(sentence.text for sentence in test)
    result = Scores.on(test, "Steering").model_copy(update={"tokenization": fed})
    try:
        _require_steerable(model)
    except CannotMeasureError as error:
        return context.refused(error, result)
    train_rounds, on_train = _enough(model, train, seed, lambda s: _weight(s) >= settings.weight)
    test_rounds, on_test = _enough(model, test, seed, lambda s: len(s) >= settings.sites)
    if not _weight(on_train) or len({site.ends_word for _, site in on_test}) < 2:
        reason = "the text has no token that ends a word in one place and not in another"
        return context.refused(CannotMeasureError(reason, "Give more text."), result)

    centred = _centred(on_train)
    varying = {site.text for (_, site), y in zip(on_train, centred, strict=True) if y}
    used = [(n, site) for n, site in on_train if site.text in varying]
    vectors = len(used) + 2 * len(test)
    require_space(
        context.work, 4 * vectors * model.depth * model.width, "lower `steering.characters`"
    )
    states = resumable(
        partial(_vectors, seed, train_rounds, varying),
        model,
        make_shards(train, train_rounds),
        context.work / "train",
        "Steering, direction",
    )
    gradients = resumable(
        partial(_gradients, seed, test_rounds),
        model,
        make_shards(test, 2 * test_rounds),
        context.work / "test",
        "Steering, gradients",
    )
    counts = np.zeros((len(test), 2, 1))  # within words, and across
    np.add.at(counts, tuple(np.array([(n, site.ends_word) for n, site in on_test]).T), 1)

    def effect(layer: int) -> Floats:
        direction = _direction(states(str(layer)).double().numpy(), used, train)
        means = ratio_replicates(gradients(str(layer)).numpy(), counts, int(result.test_set, 16))
        return (direction * (means[:, 0] - means[:, 1])).sum(1)

    effects: dict[int | str, Floats] = {layer: effect(layer) for layer in range(1, model.depth)}
    effects["all"] = np.mean(list(effects.values()), 0)
    scores = [
        # A draw may lack sites of one kind, and then says nothing.
        Score(
            row=row,
            column="effect",
            unit=Unit.CHANGE_PER_UNIT,
            draws=draws[np.isfinite(draws)].round(6),
        )
        for row, draws in effects.items()
    ]
    facts = {"weight": _weight(on_train), "sites": len(on_test), "train": sum(map(len, train))}
    with_sites = count_different(test[n].text for n in sorted({number for number, _ in on_test}))
    return result.model_copy(
        update={"scores": scores, "facts": facts, "different_sentences": with_sites}
    )


def _require_steerable(model: Model) -> None:
    model.check_head()
    if not model.causal and model.aligner.tokenizer.mask_token_id is None:
        raise CannotMeasureError("the model has no mask token", A_MASKED_MODEL)
    if model.depth < 2:
        raise CannotMeasureError("the model has no layer below its last")


def inputs(
    model: Model, sentences: Sequence[Sentence], seed: int, rounds: range
) -> Iterator[Input]:
    """What the model reads of each sentence in these rounds of masking, where that has a site."""
    aligner = model.aligner
    for number, sentence in enumerate(sentences):
        text, tokens = sentence.text, aligner.tokens(sentence.text)
        word_ends = {word.end for word in sentence.word_spans()}
        first_masked = int(EVERY * chance("steer", seed, text))
        for piece, turn in product(aligner.pieces(tokens), rounds):
            ids, sites = list(piece.ids), []
            units = [(text[u.start : u.end], u.end, u.places) for u in aligner.units(tokens, piece)]
            for index, (unit, _, places) in enumerate(units):
                if not model.causal:
                    if (index - first_masked - turn) % EVERY:
                        continue
                    ids[places.start : places.stop] = [aligner.tokenizer.mask_token_id] * len(
                        places
                    )
                before, end, earlier = units[index - 1]
                # A decoder's very first token holds its spare attention, and not its text.
                if not index or (model.causal and earlier.start == 0):
                    continue
                is_known = aligner.unknown not in piece.ids[earlier.start : places.stop]
                if is_known and not is_punctuation(before + unit).any():
                    reads = range(places.start - model.causal, places.stop - model.causal)
                    targets = piece.ids[places.start : places.stop]
                    sites.append(Site(before, end in word_ends, earlier[-1], reads, targets))
            if sites:
                yield Input(number, ids, sites)


Sites = list[tuple[int, Site]]  # each with the number of its sentence


def _enough(
    model: Model, sentences: Sequence[Sentence], seed: int, suffices: Callable[[Sites], bool]
) -> tuple[int, Sites]:
    """The fewest rounds that give enough sites, or else all, and those sites."""
    for rounds in range(1, 2 if model.causal else EVERY + 1):
        found = inputs(model, sentences, seed, range(rounds))
        sites = [(given.sentence, site) for given in found for site in given.sites]
        if suffices(sites):
            break
    return rounds, sites


def _within_texts(sites: Sites, values: Floats) -> Floats:
    """`values`, each less their mean over the sites whose first unit has the same text."""
    _, group, sizes = np.unique([s.text for _, s in sites], return_inverse=True, return_counts=True)
    sums = np.zeros((len(sizes), *values.shape[1:]))
    np.add.at(sums, group, values)
    return values - (sums.T / sizes).T[group]


def _centred(sites: Sites) -> Floats:
    return _within_texts(sites, np.array([float(site.ends_word) for _, site in sites]))


def _weight(sites: Sites) -> float:
    return float(np.square(_centred(sites)).sum())


def _direction(vectors: Floats, sites: Sites, train: Sequence[Sentence]) -> Floats:
    """Replicates of Σ y h / Σ y². Both are centred once, before any resampling."""
    ends, blocks = _centred(sites)[:, None], _blocks(sites, len(train))
    count = max(len(train), max(blocks) + 1)
    sums, weights = np.zeros((count, vectors.shape[1])), np.zeros((count, 1))
    np.add.at(sums, blocks, ends * _within_texts(sites, vectors))
    np.add.at(weights, blocks, ends**2)
    return ratio_replicates(sums, weights, int(Gold(train).identity, 16) + 1)


def _blocks(sites: Sites, sentences: int) -> list[int]:
    """What each site is resampled with: its sentence, or its part of a very long line."""
    numbers = {(sentence, 0): sentence for sentence in range(sentences)}
    return [
        numbers.setdefault((sentence, place // BLOCK_SITES), len(numbers))
        for sentence, own in groupby(sites, key=lambda site: site[0])
        for place, _ in enumerate(own)
    ]


def _vectors(
    seed: int, rounds: int, texts: set[str], model: Model, shard: Shard
) -> dict[str, Tensor]:
    """For each layer, [sites, width] at those sites whose first unit is among `texts`."""
    layers, queries = range(1, model.depth), []
    for given in inputs(model, shard, seed, range(rounds)):
        if places := [site.place for site in given.sites if site.text in texts]:
            queries.append(Query(given.ids, np.array(places)))

    def read(batch: Batch) -> dict[str, Tensor]:
        return {str(n): start.states[batch.rows] for n, start in batch.starts(layers).items()}

    nothing = {str(layer): torch.empty(0) for layer in layers}
    return read_queries(model, queries, read) or nothing


def _gradients(seed: int, rounds: int, model: Model, shard: Shard) -> dict[str, Tensor]:
    """For each layer, each sentence's sums over its sites: [sentences, within or across, width]."""
    posed = list(inputs(model, shard, seed, range(rounds)))
    width = model.checkpoint.config().hidden_size
    sums = torch.zeros(model.depth - 1, 2 * len(shard), width)

    def run(indices: list[int]) -> tuple[Tensor, Tensor]:
        chosen = [posed[index] for index in indices]
        starts = np.cumsum([0, *(len(given.ids) for given in chosen)])
        sites = [
            (start, given.sentence, s)
            for start, given in zip(starts, chosen, strict=False)
            for s in given.sites
        ]
        rows = np.array([start + read for start, _, site in sites for read in site.reads])
        targets = np.array([token for _, _, site in sites for token in site.targets])
        places = [start + site.place for start, _, site in sites]
        found = model.gradients([given.ids for given in chosen], rows, targets)
        bins = torch.tensor([2 * sentence + site.ends_word for _, sentence, site in sites])
        return bins, torch.stack([gradient[places].cpu() for gradient in found])

    with reusing_memory():
        for bins, at_sites in model.in_batches(
            [given.ids for given in posed], run, with_gradients=True
        ):
            sums.index_add_(1, bins, at_sites)
    if not sums.isfinite().all():
        raise model.checkpoint.unsupported("its gradients are not finite")
    return {str(n): layer.unflatten(0, (-1, 2)).clone() for n, layer in enumerate(sums, 1)}
