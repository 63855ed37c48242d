"""Table 1 and Figure 2, for all heads, from one forward pass."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from math import ceil
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import load_file
from torch import Tensor

from wordprobe.analyses.attention.pairs import PairFinder, matching_weights
from wordprobe.analyses.attention.patterns import (
    BOUNDARY_PATTERNS,
    PATTERNS,
    excess_name,
    matched_name,
)
from wordprobe.analyses.attention.results import AttentionResult
from wordprobe.analyses.attention.settings import Attention, Protocol
from wordprobe.analyses.attention.sums import STATISTICS, Bags, window_sums
from wordprobe.analyses.attention.windows import Reading, Window, Windows
from wordprobe.corpora.records import Sentence
from wordprobe.errors import WordprobeError, explaining_memory, is_out_of_memory
from wordprobe.models.alignment import Aligner
from wordprobe.models.model import Model
from wordprobe.models.shards import make_shards, run_shards
from wordprobe.scores.intervals import Bootstrap, Estimate
from wordprobe.storage import Floats

PUBLISHED_LENGTHS = range(3, 101)
# The protocol `published` averages these within each sentence first.
BY_SENTENCE = [STATISTICS.index(name) for name in PATTERNS if name not in BOUNDARY_PATTERNS]
# Beyond this many sentences, the bootstrap draws groups of them. They are in random order, so the
# interval is the same, and its time and disk no longer grow with the corpus.
MOST_DRAWN = 2048
WEIGHTS_AT_ONCE = {"cpu": 2**24, "mps": 2**24, "cuda": 2**27}


def attention_statistics(
    encoder: Model, candidates: Iterable[Sentence], settings: Attention, seed: int, work: Path
) -> AttentionResult:
    """`work` keeps finished shards, so that a pass that was killed can go on."""
    aligner, protocol = encoder.aligner, settings.protocol
    notes: Counter[str] = Counter()
    sentences, readings, characters = [], [], 0
    for sentence, reading in read_sentences(candidates, aligner, protocol, notes):
        if characters >= (settings.characters or np.inf):
            break
        sentences.append(sentence)
        readings.append(reading)
        characters += len(reading)
    if not sentences:
        raise WordprobeError(
            "The protocol `published` keeps sentences of 3 to 100 characters with one token per "
            "character, and none is left. Give more text, use the protocol `equations`, or "
            "choose the tokens `own`."
        )
    encoder.check_attention()
    shards = {work / f"{i:05}.safetensors": shard for i, shard in enumerate(make_shards(readings))}
    corpus = (Windows([w for r in shard for w in r.windows], aligner) for shard in shards.values())
    matching = matching_weights(corpus, protocol, aligner.window)
    group = ceil(len(readings) / MOST_DRAWN)
    run_shards(partial(_measure_shard, protocol, matching, group), encoder, shards, "Attention")

    bootstrap = Bootstrap(sum(ceil(len(shard) / group) for shard in shards.values()), seed)
    measured = [load_file(path) for path in shards]
    # Each update has a fixed cost, which the few groups of one shard would not repay.
    for part in [measured] if group > 1 else [[shard] for shard in measured]:
        sums, totals = (np.concatenate([s[name] for s in part]) for name in ("sums", "totals"))
        bootstrap.update(sums, totals[..., None])
    pairs = np.sum([shard["pairs"] for shard in measured], axis=0)
    split = sum(len(reading.windows) > 1 for reading in readings)
    notes["read in pieces: longer than the model's window"] += split
    replicates = dict(zip(STATISTICS, bootstrap.percent().transpose(1, 2, 0), strict=True))
    for name in BOUNDARY_PATTERNS:
        replicates[excess_name(name)] = replicates[name] - replicates[matched_name(name)]
    return AttentionResult(
        protocol=protocol,
        sentences=len(sentences),
        characters=characters,
        notes=+notes,
        causal=encoder.causal,
        tokenization=aligner.tokenization(sentence.text for sentence in sentences),
        heads={name: _grid(rows[:-1], encoder.depth) for name, rows in replicates.items()},
        uniform={name: Estimate.of(replicates[name][-1]) for name in STATISTICS},
        coverage={
            name: 100 * counted / wanted if wanted else None
            for name, counted, wanted in zip(PATTERNS, *pairs, strict=True)
        },
    )


def read_sentences(
    sentences: Iterable[Sentence], aligner: Aligner, protocol: Protocol, notes: Counter[str]
) -> Iterator[tuple[Sentence, Reading]]:
    """Those that the protocol keeps. The others are counted in `notes`."""
    published = protocol == "published"
    for sentence in sentences:
        text = sentence.text
        if published and len(text) not in PUBLISHED_LENGTHS:
            notes["skipped: not 3 to 100 characters"] += 1
            continue
        tokens = aligner.text_tokens(text) if published else aligner.tokens(text)
        if published and aligner.is_like_papers and not tokens.are_characters:
            notes["skipped: not one token per character"] += 1
            continue
        lengths = list(map(len, sentence.words))
        yield sentence, Reading([Window(piece, lengths) for piece in aligner.pieces(tokens)])


def _grid(replicates: Floats, depth: int) -> list[list[Estimate]]:
    return [Estimate.of_each(layer) for layer in np.split(replicates, depth)]


def _measure_shard(
    protocol: Protocol, matching: Floats, group: int, encoder: Model, shard: list[Reading]
) -> dict[str, Tensor]:
    """For each group of sentences, its sums, [statistics, heads + 1], and its count of pairs."""
    rows = torch.tensor([row for row, reading in enumerate(shard) for _ in reading.windows])
    windows = [window for reading in shard for window in reading.windows]
    padded = group * ceil(len(shard) / group)
    sums = torch.zeros(padded, len(STATISTICS), encoder.depth * encoder.heads + 2)
    wanted = torch.zeros(len(PATTERNS), dtype=torch.float64)
    options = {"renormalise": protocol == "published", "causal": encoder.causal}

    def add(indices: list[int], weights: list[Tensor]) -> None:
        laid = Windows([windows[index] for index in indices], encoder.aligner)
        plain, boundary, counts = _bags(laid, protocol, encoder.causal)
        found = window_sums(weights, laid, plain, boundary, matching, **options)
        sums.index_add_(0, rows[indices], found)
        wanted.add_(torch.tensor(counts))

    for indices, weights in _batches(encoder, windows):
        try:
            add(indices, weights)
            continue
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
        # Past the handler, whose traceback holds the memory of the attempt.
        with explaining_memory("One sentence's attention does not fit in memory. Allow more."):
            for index, alone in zip(indices, weights, strict=True):
                add([index], [alone])
    pairs = torch.stack([sums[:, : len(PATTERNS), -1].double().sum(0), wanted])
    if protocol == "published":
        sums[:, BY_SENTENCE] /= sums[:, BY_SENTENCE, -1:].clamp(min=1)
    sums = sums.unflatten(0, (-1, group)).sum(1)
    return {"sums": sums[..., :-1].contiguous(), "totals": sums[..., -1].clone(), "pairs": pairs}


def _batches(encoder: Model, windows: Sequence[Window]) -> Iterator[tuple[list[int], list[Tensor]]]:
    """The indices of some windows, with their attention weights."""
    indices, weights, size = [], [], 0
    for index, found in encoder.attention([window.piece for window in windows]):
        indices.append(index)
        weights.append(found)
        size += found.numel()
        if size >= WEIGHTS_AT_ONCE[encoder.device.type]:
            yield indices, weights
            indices, weights, size = [], [], 0
    if indices:
        yield indices, weights


def _bags(windows: Windows, protocol: Protocol, causal: bool) -> tuple[Bags, Bags, list[int]]:
    """The plain statistics, the boundary patterns, and how many pairs each pattern wanted."""
    finder = PairFinder(windows, protocol, causal)
    patterns = {name: finder.of_pattern(name) for name in PATTERNS}
    plain = {name: pairs for name, (pairs, _) in patterns.items()} | dict(finder.of_offsets())
    boundary = {name: plain.pop(name) for name in BOUNDARY_PATTERNS}
    wanted = [count for _, count in patterns.values()]
    return Bags.of(plain, windows), Bags.of(boundary, windows), wanted
