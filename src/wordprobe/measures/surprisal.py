"""Surprisal by word: a decoder's bits for the units of each gold word."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor

from wordprobe.corpora.records import Sentence, make_shards
from wordprobe.errors import WordprobeError
from wordprobe.models.alignment import Aligner, Tokens
from wordprobe.models.masking import Batch, Query, read_queries
from wordprobe.models.model import Model
from wordprobe.models.refusals import CannotMeasureError
from wordprobe.storage import Floats


class WordBits(NamedTuple):
    word: str
    bits: float
    aligned: bool  # whether both of its ends are token edges


def by_word(model: Model, sentences: Sequence[Sentence]) -> Iterator[list[WordBits]]:
    """Each sentence is read whole, since pieces would change its words' context."""
    aligner = model.aligner
    for number, sentence in enumerate(sentences):
        size = len(aligner.framed(aligner.tokens(sentence.text).ids))
        if size > (aligner.positions or size):
            raise WordprobeError(
                f"sentences[{number}] has {size:,} tokens, and the model reads "
                f"{aligner.positions:,}. Split it."
            )
    model.check_head()
    if not model.causal:
        raise CannotMeasureError("the model does not read from left to right", "Choose a decoder.")
    for shard in make_shards(sentences):
        tokens = [aligner.tokens(sentence.text) for sentence in shard]
        for scored in zip(shard, tokens, _token_bits(model, tokens), strict=True):
            yield list(_words(aligner, *scored))


def _token_bits(model: Model, texts: list[Tokens]) -> list[Floats]:
    prefix = model.aligner.prefix
    queries = [Query(prefix + t.ids, np.arange(len(t.ids)) + len(prefix) - 1) for t in texts]

    def read(batch: Batch) -> dict[str, Tensor]:
        targets = batch.joined(np.array(texts[index].ids) for index in batch.indices)
        return {"bits": model.head.bits(batch.last(), targets)}

    bits = read_queries(model, queries, read).get("bits", Tensor()).double()
    return [part.numpy() for part in bits.split([len(tokens.ids) for tokens in texts])]


def _words(
    aligner: Aligner, sentence: Sentence, tokens: Tokens, bits: Floats
) -> Iterator[WordBits]:
    """Words that share a unit have their joint bits on the last. A dropped character has none."""
    read = np.setdiff1d(np.arange(len(sentence)), tokens.dropped)
    is_edge = np.append(tokens.starts_unit[read], True)
    is_edge[0] = True
    if aligner.unknown is not None:  # its bits would be those of any unknown character
        bits = np.where(np.array(tokens.ids) == aligner.unknown, np.nan, bits)
    spent = 0
    for word, span in zip(sentence.words, sentence.word_spans(), strict=True):
        start, end = read.searchsorted(span[:2])
        if start < end and is_edge[end]:
            stop = len(bits) if end == len(read) else tokens.of_character[read[end - 1]] + 1
            yield WordBits(word, float(bits[spent:stop].sum()), bool(is_edge[start]))
            spent = stop
        else:
            yield WordBits(word, math.nan, False)
