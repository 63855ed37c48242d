"""Heads on single sentences, as in Figure 3."""

from base64 import b64encode
from collections.abc import Iterator
from typing import Any

import numpy as np
from torch import Tensor

from wordprobe.analyses.attention.results import (
    AttentionResult,
    Case,
    Example,
    Head,
    HeadView,
    head_name,
)
from wordprobe.corpora.records import Sentence
from wordprobe.errors import WordprobeError
from wordprobe.models.model import Model

# The paper's section 3.3: a sentence, the head that it shows, and what that head is there for.
PAPER_CASES = [
    ("新华社 北京 四月 二十三日 电", (1, 5), "next"),
    ("新华社 北京 四月 二十三日 电", (7, 4), "prev"),
    ("宁波港 多渠道 利用 外资", (3, 10), "first_last"),
    ("宁波港 多渠道 利用 外资", (3, 11), "last_first"),
    ("宁波港 多渠道 利用 外资", (8, 3), "last_prev_last"),
    ("钱其琛 谈 香港 前景 和 台湾 问题", (6, 5), "word_back1"),
]


def view(encoder: Model, sentence: Sentence, head: Head) -> HeadView:
    if not _has(encoder, head):
        raise WordprobeError(
            f"The model has no head {head_name(head)}. Choose a layer from 1 to {encoder.depth} "
            f"and a head from 1 to {encoder.heads}."
        )
    if not _fits(encoder, sentence):
        window = encoder.aligner.window
        raise WordprobeError(f"The sentence is over {window} tokens. Give a shorter one.")
    tokens, weights = _read(encoder, sentence)
    rounded = weights[head[0] - 1, head[1] - 1].round(decimals=4)
    return HeadView(head=head, **tokens, weights=rounded.tolist())


def examples(encoder: Model) -> Iterator[Example]:
    """Each of the paper's sentences under every head."""
    for text in dict.fromkeys(text for text, _, _ in PAPER_CASES):
        if _fits(encoder, sentence := Sentence(tuple(text.split()))):
            tokens, weights = _read(encoder, sentence)
            packed = b64encode((255 * weights).round().byte().numpy().tobytes())
            yield Example(**tokens, weights=packed.decode())


def paper_cases(encoder: Model, result: AttentionResult) -> tuple[Case, ...]:
    """Each of the paper's sentences under the paper's head, and under this model's best."""

    def drawn(text: str, head: Head | None) -> HeadView | None:
        sentence = Sentence(tuple(text.split()))
        fits = _fits(encoder, sentence)
        return view(encoder, sentence, head) if head and fits and _has(encoder, head) else None

    return tuple(
        Case(statistic=name, best=drawn(text, result.best_head(name)), papers=drawn(text, head))
        for text, head, name in PAPER_CASES
    )


def _read(encoder: Model, sentence: Sentence) -> tuple[dict[str, Any], Tensor]:
    """What a drawing needs of the tokens, and the weights: [layers, heads, tokens, tokens]."""
    aligner, text = encoder.aligner, sentence.text
    (piece,) = aligner.pieces(aligner.tokens(text))
    ((_, weights),) = encoder.attention([piece])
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


def _fits(encoder: Model, sentence: Sentence) -> bool:
    return len(encoder.aligner.pieces(encoder.aligner.tokens(sentence.text))) == 1


def _has(encoder: Model, head: Head) -> bool:
    return 1 <= head[0] <= encoder.depth and 1 <= head[1] <= encoder.heads
