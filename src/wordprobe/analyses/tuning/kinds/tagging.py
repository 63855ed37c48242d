"""POS, NER, chunking and segmentation: a tag such as `B-n` on each token, scored by span F1."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor
from transformers import AutoModelForTokenClassification

from wordprobe.analyses.tuning.objective import (
    IGNORED,
    Batch,
    DevCounts,
    Item,
    Objective,
    Predict,
    labelled_tokens,
)
from wordprobe.corpora.records import Example, Span
from wordprobe.models.alignment import Piece

OUTSIDE = "O"
# A tag's first letter, by whether it begins and whether it ends a span.
PLACE = {(True, True): "S", (True, False): "B", (False, True): "E", (False, False): "M"}


def character_tags(example: Example) -> list[str]:
    tags = [OUTSIDE] * len(example.text)
    for start, end, label in example.spans:
        tags[start:end] = [f"{PLACE[i == start, i == end - 1]}-{label}" for i in range(start, end)]
    return tags


def tagged_spans(tags: Sequence[str]) -> set[Span]:
    """The well-formed spans: S, or B M... E of one type."""
    spans, start = set(), None
    for index, tag in enumerate(tags):
        if tag[0] in "BS":
            start = index
        elif start is not None and (tag == OUTSIDE or tag[2:] != tags[start][2:]):
            start = None
        if start is not None and tag[0] in "ES":
            spans.add(Span(start, index + 1, tag[2:]))
            start = None
    return spans


class Tagging(Objective):
    auto_class = AutoModelForTokenClassification
    metric = "f1"
    baseline = "each character's commonest tag"

    def find_labels(self) -> list[str]:
        types = sorted({span.label for example in self.train for span in example.spans})
        return [OUTSIDE, *(f"{place}-{name}" for name in types for place in "BMES")]

    def items(self, examples: Sequence[Example]) -> list[Item]:
        numbers = {label: number for number, label in enumerate(self.labels)}
        items = []
        for example in examples:
            tags = character_tags(example)
            for piece in self._pieces(example):
                labels = [IGNORED] * len(piece.ids)
                for token, first, last in _token_ranges(piece):
                    place = PLACE[tags[first][0] in "BS", tags[last][0] in "ES"]
                    labels[token] = (
                        0 if tags[first] == OUTSIDE else numbers[place + tags[first][1:]]
                    )
                items.append({"input_ids": piece.ids, "labels": labels})
        return items

    def partial_loss(self, output: Any, part: Batch, batch: Batch) -> Tensor:
        return output.loss * labelled_tokens(part) / labelled_tokens(batch)

    def read(self, output: Any) -> Any:
        return output.logits.argmax(-1).tolist()

    def evaluate(self, predict: Predict, dev: Sequence[Example]) -> tuple[DevCounts, DevCounts]:
        by_example = [self._pieces(example) for example in dev]
        outputs = iter(predict([{"input_ids": p.ids} for pieces in by_example for p in pieces]))
        predicted = [
            [tag for piece in pieces for tag in self._spread(piece, next(outputs))]
            for pieces in by_example
        ]
        seen: dict[str, Counter[str]] = defaultdict(Counter)
        for example in self.train:
            for character, tag in zip(example.text, character_tags(example), strict=True):
                seen[character][tag] += 1
        commonest = {character: tags.most_common(1)[0][0] for character, tags in seen.items()}
        trivial = [[commonest.get(character, OUTSIDE) for character in e.text] for e in dev]
        return _span_f1(dev, predicted), _span_f1(dev, trivial)

    def _pieces(self, example: Example) -> list[Piece]:
        return self.aligner.pieces(self.aligner.tokens(example.text), self.settings.max_tokens)

    def _spread(self, piece: Piece, numbers: list[int]) -> list[str]:
        """Tokens' tags, given back to their characters."""
        tags = []
        for token, first, last in _token_ranges(piece):
            tag = self.labels[numbers[token]]
            for index in range(first, last + 1):
                place = PLACE[tag[0] in "BS" and index == first, tag[0] in "ES" and index == last]
                tags.append(tag if tag == OUTSIDE else place + tag[1:])
        return tags


def _token_ranges(piece: Piece) -> list[tuple[int, int, int]]:
    """Each token that covers characters, with the first and the last of them."""
    tokens, firsts, counts = np.unique(piece.of_character, return_index=True, return_counts=True)
    return list(zip(tokens, piece.start + firsts, piece.start + firsts + counts - 1, strict=True))


def _span_f1(dev: Sequence[Example], tags: list[list[str]]) -> DevCounts:
    pairs = [(set(e.spans), tagged_spans(guess)) for e, guess in zip(dev, tags, strict=True)]
    return {"f1": [(2 * len(gold & found), len(gold) + len(found)) for gold, found in pairs]}
