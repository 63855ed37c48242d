"""Table 1 and Figure 2, for all heads, from one forward pass."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import load_file
from torch import Tensor

from wordprobe.analyses.attention.masks import STATISTICS, build_masks, matching_weights
from wordprobe.analyses.attention.patterns import (
    BOUNDARY_PATTERNS,
    PATTERNS,
    excess_name,
    matched_name,
)
from wordprobe.analyses.attention.results import AttentionResult
from wordprobe.analyses.attention.settings import Attention, Protocol
from wordprobe.analyses.attention.windows import Window, windows
from wordprobe.arrays import Floats
from wordprobe.corpora.pools import within_budget
from wordprobe.corpora.records import Sentence
from wordprobe.encoder.alignment import Aligner
from wordprobe.encoder.model import Encoder
from wordprobe.encoder.shards import Shard, make_shards, run_shards
from wordprobe.errors import WordprobeError
from wordprobe.intervals import Bootstrap, Estimate

PUBLISHED_LENGTHS = range(3, 101)
# What the protocol `published` treats differently from the printed equations.
RENORMALISED = [
    STATISTICS.index(name) for name in (*BOUNDARY_PATTERNS, *map(matched_name, BOUNDARY_PATTERNS))
]
BY_SENTENCE = [STATISTICS.index(name) for name in PATTERNS if name not in BOUNDARY_PATTERNS]


def attention_statistics(
    encoder: Encoder, candidates: Iterable[Sentence], settings: Attention, seed: int, work: Path
) -> AttentionResult:
    """`work` keeps finished shards, so that a pass that was killed can go on."""
    aligner, protocol = encoder.aligner, settings.protocol
    notes: Counter[str] = Counter()
    if protocol == "published":
        candidates = published_sentences(candidates, aligner, notes)
    sentences = within_budget(candidates, settings.characters)
    if not sentences:
        raise WordprobeError(
            "The protocol `published` keeps sentences of 3 to 100 characters with one token per "
            "character, and none is left. Give more text, use the protocol `equations`, or "
            "choose the tokens `own`."
        )
    encoder.check_attention()
    # Each shard makes its windows again, since keeping them all would grow with the corpus.
    corpus = (window for sentence in sentences for window in windows(sentence, aligner, protocol))
    job = partial(_measure_shard, protocol, matching_weights(corpus, aligner.window))
    shards = {work / f"{i:05}.safetensors": shard for i, shard in enumerate(make_shards(sentences))}
    run_shards(job, encoder, shards, "Attention")

    bootstrap = Bootstrap(len(sentences), seed)
    pairs = np.zeros((2, len(PATTERNS)))
    for path in shards:
        measured = load_file(path)
        bootstrap.update(measured["sums"], measured["totals"][..., None])
        pairs += measured["pairs"]
        notes["read in pieces: longer than the model's window"] += int(measured["split"].item())
    replicates = dict(zip(STATISTICS, bootstrap.percent().transpose(1, 2, 0), strict=True))
    for name in BOUNDARY_PATTERNS:
        replicates[excess_name(name)] = replicates[name] - replicates[matched_name(name)]
    return AttentionResult(
        protocol=protocol,
        sentences=len(sentences),
        characters=sum(map(len, sentences)),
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


def published_sentences(
    sentences: Iterable[Sentence], aligner: Aligner, notes: Counter[str]
) -> Iterator[Sentence]:
    for sentence in sentences:
        if len(sentence) not in PUBLISHED_LENGTHS:
            notes["skipped: not 3 to 100 characters"] += 1
        elif aligner.is_like_papers and not _is_token_per_character(sentence.text, aligner):
            notes["skipped: not one token per character"] += 1
        else:
            yield sentence


def _is_token_per_character(text: str, aligner: Aligner) -> bool:
    tokens = aligner.own_tokens(text)
    return len(tokens.ids) == len(text) == len(set(tokens.of_character.tolist()))


def _grid(replicates: Floats, depth: int) -> list[list[Estimate]]:
    return [Estimate.of_each(layer) for layer in np.split(replicates, depth)]


def _measure_shard(
    protocol: Protocol, matching: dict[str, Floats], encoder: Encoder, shard: Shard
) -> dict[str, Tensor]:
    """Each sentence's masked sums, [statistics, heads + 1], and the totals of its masks."""
    by_sentence = [windows(sentence, encoder.aligner, protocol) for sentence in shard]
    numbered = [(row, window) for row, parts in enumerate(by_sentence) for window in parts]
    sums = torch.zeros(len(shard), len(STATISTICS), encoder.depth * encoder.heads + 1)
    totals = torch.zeros(len(shard), len(STATISTICS))
    pairs = torch.zeros(2, len(PATTERNS), dtype=torch.float64)
    for index, weights in encoder.attention([window.piece for _, window in numbered]):
        row, window = numbered[index]
        masks = torch.from_numpy(build_masks(window, matching, encoder.causal))
        sums[row] += _masked_sums(masks, weights, window, protocol, encoder.causal)
        total = masks.sum((1, 2))
        totals[row] += total
        pairs[0] += total[: len(PATTERNS)]
        pairs[1] += torch.tensor([window.pairs(pattern).wanted for pattern in PATTERNS])
    if protocol == "published":
        sums[:, BY_SENTENCE] /= totals[:, BY_SENTENCE, None].clamp(min=1)
        totals[:, BY_SENTENCE] = totals[:, BY_SENTENCE].clamp(max=1)
    split = torch.tensor(sum(len(parts) > 1 for parts in by_sentence))
    return {"sums": sums, "totals": totals, "pairs": pairs, "split": split}


def _masked_sums(
    masks: Tensor, weights: Tensor, window: Window, protocol: Protocol, causal: bool
) -> Tensor:
    """The last column is for a head that spreads its weight evenly: the uniform baseline."""
    masks = masks.to(weights.device)
    even = weights.new_ones(1, window.tokens, window.tokens)
    even = even.tril() if causal else even
    heads = torch.cat([weights.flatten(0, 1), even / even.sum(-1, keepdim=True)])
    sums = masks.flatten(1) @ heads.flatten(1).T
    if protocol == "published":
        on_characters = heads[..., window.content].sum(-1, keepdim=True)
        heads /= on_characters.clamp(min=torch.finfo(torch.float32).tiny)
        # A special token's own weight may now be infinite, and no boundary mask covers it.
        inner = (..., window.content, window.content)
        sums[RENORMALISED] = masks[RENORMALISED][inner].flatten(1) @ heads[inner].flatten(1).T
    return sums.cpu()
