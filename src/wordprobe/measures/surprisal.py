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
        kept = [_as_read(aligner, sentence) for sentence in shard]
        read = [Sentence(tuple(filter(None, words))) for words in kept if any(words)]
        tokens = [aligner.tokens(sentence.text) for sentence in read]
        scored = zip(read, tokens, _token_bits(model, tokens), strict=True)
        found = (word for sentence in scored for word in _words(aligner, *sentence))
        for sentence, words in zip(shard, kept, strict=True):
            yield [
                WordBits(word, *(next(found) if rest else (math.nan, False)))
                for word, rest in zip(sentence.words, words, strict=True)
            ]


def _as_read(aligner: Aligner, sentence: Sentence) -> list[str]:
    """Each word without the characters that the tokenizer drops, which cost no bits."""
    text, dropped = sentence.text, set(aligner.tokens(sentence.text).dropped)
    places = (range(span.start, span.end) for span in sentence.word_spans())
    return ["".join(text[at] for at in word if at not in dropped) for word in places]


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
) -> Iterator[tuple[float, bool]]:
    """Words that share a unit have their joint bits on the last of them."""
    is_edge = np.append(tokens.starts_unit, True)
    if aligner.unknown is not None:  # its bits would be those of any unknown character
        bits = np.where(np.array(tokens.ids) == aligner.unknown, np.nan, bits)
    spent = 0
    for span in sentence.word_spans():
        if is_edge[span.end]:
            stop = len(bits) if span.end == len(sentence) else tokens.of_character[span.end - 1] + 1
            yield float(bits[spent:stop].sum()), bool(is_edge[span.start])
            spent = stop
        else:
            yield math.nan, False
