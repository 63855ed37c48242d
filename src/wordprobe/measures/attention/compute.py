"""Table 1 and Figures 2 and 3, for all heads, from one forward pass."""

from base64 import b64encode
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.numpy import load_file
from torch import Tensor

from wordprobe.corpora.prepared import Corpus
from wordprobe.corpora.records import Sentence, make_shards
from wordprobe.errors import WordprobeError, explaining_memory, is_out_of_memory
from wordprobe.jobs import Job
from wordprobe.keys import Attention, Protocol
from wordprobe.measures.attention.pairs import (
    STATISTICS,
    Bags,
    PairFinder,
    SentenceWindows,
    Window,
    Windows,
    matching_weights,
    window_sums,
)
from wordprobe.models.alignment import Aligner
from wordprobe.models.model import Model
from wordprobe.models.shards import run_shards
from wordprobe.scores.intervals import Bootstrap, Estimate
from wordprobe.scores.patterns import BOUNDARY_PATTERNS, PATTERNS, excess_name, matched_name
from wordprobe.scores.results import AttentionResult, Case, Example, Head, HeadView, head_name
from wordprobe.storage import Floats

PUBLISHED_LENGTHS = range(3, 101)
# The protocol `published` averages these within each sentence first.
BY_SENTENCE = [STATISTICS.index(name) for name in PATTERNS if name not in BOUNDARY_PATTERNS]
# Beyond this many sentences, the bootstrap draws groups of them. They are in random order, so the
# interval is the same, and its time and disk no longer grow with the corpus.
MOST_DRAWN = 2048
WEIGHTS_AT_ONCE = {"cpu": 2**24, "mps": 2**24, "cuda": 2**27}
# The paper's section 3.3: a sentence, the head that it shows, and what that head is there for.
PAPER_CASES = [
    ("新华社 北京 四月 二十三日 电", (1, 5), "next"),
    ("新华社 北京 四月 二十三日 电", (7, 4), "prev"),
    ("宁波港 多渠道 利用 外资", (3, 10), "first_last"),
    ("宁波港 多渠道 利用 外资", (3, 11), "last_first"),
    ("宁波港 多渠道 利用 外资", (8, 3), "last_prev_last"),
    ("钱其琛 谈 香港 前景 和 台湾 问题", (6, 5), "word_back1"),
]


def compute(model: Model, corpus: Corpus, settings: Attention, context: Job) -> AttentionResult:
    result = attention_statistics(model, corpus.raw(), settings, context.seed, context.work)
    drawn = {"cases": paper_cases(model, result), "examples": tuple(examples(model))}
    return result.model_copy(update=drawn)


def attention_statistics(
    model: Model, candidates: Iterable[Sentence], settings: Attention, seed: int, work: Path
) -> AttentionResult:
    """`work` keeps finished shards, so that a pass that was killed can go on."""
    aligner, protocol = model.aligner, settings.protocol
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
    model.check_attention()
    shards = {work / f"{i:05}.safetensors": shard for i, shard in enumerate(make_shards(readings))}
    corpus = (Windows([w for r in shard for w in r.windows], aligner) for shard in shards.values())
    matching = matching_weights(corpus, protocol, aligner.window, model.causal)
    group = ceil(len(readings) / MOST_DRAWN)
    run_shards(partial(_measure_shard, protocol, matching, group), model, shards, "Attention")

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
        causal=model.causal,
        tokenization=aligner.tokenization(sentence.text for sentence in sentences),
        heads={name: _grid(rows[:-1], model.depth) for name, rows in replicates.items()},
        uniform={name: Estimate.of(replicates[name][-1]) for name in STATISTICS},
        coverage={
            name: 100 * counted / wanted if wanted else None
            for name, counted, wanted in zip(PATTERNS, *pairs, strict=True)
        },
    )


def read_sentences(
    sentences: Iterable[Sentence], aligner: Aligner, protocol: Protocol, notes: Counter[str]
) -> Iterator[tuple[Sentence, SentenceWindows]]:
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
        yield (
            sentence,
            SentenceWindows([Window(piece, lengths) for piece in aligner.pieces(tokens)]),
        )


def _grid(replicates: Floats, depth: int) -> list[list[Estimate]]:
    return [Estimate.of_each(layer) for layer in np.split(replicates, depth)]


def _measure_shard(
    protocol: Protocol, matching: Floats, group: int, model: Model, shard: list[SentenceWindows]
) -> dict[str, Tensor]:
    """For each group of sentences, its sums, [statistics, heads + 1], and its count of pairs."""
    rows = torch.tensor([row for row, reading in enumerate(shard) for _ in reading.windows])
    windows = [window for reading in shard for window in reading.windows]
    padded = group * ceil(len(shard) / group)
    sums = torch.zeros(padded, len(STATISTICS), model.depth * model.heads + 2)
    wanted = torch.zeros(len(PATTERNS), dtype=torch.float64)
    options = {"renormalise": protocol == "published", "causal": model.causal}

    def add(indices: list[int], weights: list[Tensor]) -> None:
        laid = Windows([windows[index] for index in indices], model.aligner)
        plain, boundary, counts = _bags(laid, protocol, model.causal)
        found = window_sums(weights, laid, plain, boundary, matching, **options)
        sums.index_add_(0, rows[indices], found)
        wanted.add_(torch.tensor(counts))

    for indices, weights in _batches(model, windows):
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


def _batches(model: Model, windows: Sequence[Window]) -> Iterator[tuple[list[int], list[Tensor]]]:
    """The indices of some windows, with their attention weights."""
    indices, weights, size = [], [], 0
    for index, found in model.attention([window.piece for window in windows]):
        indices.append(index)
        weights.append(found)
        size += found.numel()
        if size >= WEIGHTS_AT_ONCE[model.device.type]:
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


def view(model: Model, sentence: Sentence, head: Head) -> HeadView:
    if not _has(model, head):
        raise WordprobeError(
            f"The model has no head {head_name(head)}. Choose a layer from 1 to {model.depth} "
            f"and a head from 1 to {model.heads}."
        )
    if not _fits(model, sentence):
        window = model.aligner.window
        raise WordprobeError(f"The sentence is over {window} tokens. Give a shorter one.")
    tokens, weights = _read(model, sentence)
    rounded = weights[head[0] - 1, head[1] - 1].round(decimals=4)
    return HeadView(head=head, **tokens, weights=rounded.tolist())


def examples(model: Model) -> Iterator[Example]:
    """Each of the paper's sentences under every head."""
    for text in dict.fromkeys(text for text, _, _ in PAPER_CASES):
        if _fits(model, sentence := Sentence(tuple(text.split()))):
            tokens, weights = _read(model, sentence)
            packed = b64encode((255 * weights).round().byte().numpy().tobytes())
            yield Example(**tokens, weights=packed.decode())


def paper_cases(model: Model, result: AttentionResult) -> tuple[Case, ...]:
    """Each of the paper's sentences under the paper's head, and under this model's best."""

    def drawn(text: str, head: Head | None) -> HeadView | None:
        sentence = Sentence(tuple(text.split()))
        fits = _fits(model, sentence)
        return view(model, sentence, head) if head and fits and _has(model, head) else None

    return tuple(
        Case(statistic=name, best=drawn(text, result.best_head(name)), papers=drawn(text, head))
        for text, head, name in PAPER_CASES
    )


def _read(model: Model, sentence: Sentence) -> tuple[dict[str, Any], Tensor]:
    """What a drawing needs of the tokens, and the weights: [layers, heads, tokens, tokens]."""
    aligner, text = model.aligner, sentence.text
    (piece,) = aligner.pieces(aligner.tokens(text))
    ((_, weights),) = model.attention([piece])
    labels = ["" for _ in piece.ids]
    for character, token in zip(text, piece.of_character, strict=True):
        labels[token] += character
    word_of = np.repeat(range(len(sentence.words)), [len(word) for word in sentence.words])
    words = word_of.take(piece.of_character.searchsorted(range(len(labels))), mode="clip").tolist()
    for token in (*range(len(aligner.prefix)), *range(-len(aligner.suffix), 0)):
        labels[token] = aligner.tokenizer.convert_ids_to_tokens(piece.ids[token])
        words[token] = -1
    unknown = [n for n, token in enumerate(piece.ids) if token == aligner.unknown and words[n] >= 0]
    return {"labels": labels, "words": words, "unknown": unknown}, weights.cpu().double()


def _fits(model: Model, sentence: Sentence) -> bool:
    return len(model.aligner.pieces(model.aligner.tokens(sentence.text))) == 1


def _has(model: Model, head: Head) -> bool:
    return 1 <= head[0] <= model.depth and 1 <= head[1] <= model.heads
