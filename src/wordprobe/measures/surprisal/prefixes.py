"""Bits by prefix (Giulianelli et al. 2024; Vieira et al. 2024).

P(s) is the chance that the model's text begins with s: the sum over all sequences of tokens that
spell s, or whose last token runs past its end. A word's bits are log P(the text before it) less
log P(the text through it). The bytes are walked from the left, and at each the likeliest few
sequences that end there are kept. Nothing that is kept or summed depends on a later byte.
"""

import math
import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from wordprobe.models.model import Model
from wordprobe.models.trees import CachedTrees, Node, RerunTrees, Trees, root_of
from wordprobe.storage import Floats

BYTES_AT_ONCE = 4096  # of the sentences that share a pass
CHANCES_AT_ONCE = 2**24
PAST_ANY_TOKEN = b"\xff" * 8


class _Path(NamedTuple):
    log_chance: float
    node: Node


class _Walk:
    """One text, on its way through the model."""

    def __init__(self, pieces: list[bytes], root: Node, has_mark: bool) -> None:
        self.text = b" " * has_mark + b"".join(pieces)
        self.ends = list(accumulate(map(len, pieces), initial=int(has_mark)))
        # The chance of the text up to each end.
        self.log_chances = dict.fromkeys(self.ends, -math.inf) | {self.ends[0]: 0.0}
        # A leading word-start mark spells nothing, so a sequence may begin with one or without.
        self.waiting = defaultdict(list, {place: [_Path(0.0, root)] for place in (0, self.ends[0])})
        self.likeliest = root

    def bits(self) -> list[float]:
        logs = [self.log_chances[end] for end in self.ends]
        return (-np.diff(logs) / math.log(2)).clip(min=0).tolist()


class PrefixScorer:
    def __init__(self, model: Model, sequences: int, least_share: float) -> None:
        self._model, self._sequences = model, sequences
        self._margin = -math.log(least_share) if least_share else math.inf
        spellings = sorted(model.aligner.spellings().items(), key=lambda item: item[1])
        # In this order, the tokens that begin alike are neighbours.
        self._ids = np.array([token for token, _ in spellings])
        self._spellings = [spelling for _, spelling in spellings]
        self._spells_spaces = any(b" " in spelling for spelling in self._spellings)
        self._has_mark = model.aligner.marks_start
        self._keeps_cache = True

    def bits(self, texts: list[Sequence[str]]) -> list[list[float]]:
        """For each piece of each text. One with an unknown character, or with none, has NaN."""
        spelled = [list(map(self._spelled, pieces)) for pieces in texts]
        found: dict[int, list[float]] = {}
        for batch in self._batches([sum(map(len, pieces)) for pieces in spelled]):
            found |= zip(batch, self._walk([spelled[index] for index in batch]), strict=True)
        return [
            [
                bits if self._has_value(piece) else math.nan
                for piece, bits in zip(pieces, found[index], strict=True)
            ]
            for index, pieces in enumerate(texts)
        ]

    def _spelled(self, piece: str) -> bytes:
        """Each word is spelled alone, so that the tokenizer's choices hang on nothing after it."""
        spelled, runs = self._model.aligner.spelling_of, re.split(r"(\s+)", piece)
        space = b" " * self._spells_spaces
        return b"".join(space * len(run) if run.isspace() else spelled(run) for run in runs if run)

    def _has_value(self, piece: str) -> bool:
        aligner, words = self._model.aligner, piece.split()
        return any(map(aligner.spelling_of, words)) and not any(map(aligner.lacks_some_of, words))

    def _batches(self, sizes: list[int]) -> Iterator[list[int]]:
        most = max(1, CHANCES_AT_ONCE // (len(self._ids) * min(self._sequences, 16)))
        waiting = sorted(range(len(sizes)), key=lambda index: -sizes[index])
        while waiting:
            count = max(1, min(most, BYTES_AT_ONCE // (sizes[waiting[0]] + 1)))
            yield waiting[:count]
            del waiting[:count]

    def _walk(self, texts: list[list[bytes]]) -> list[list[float]]:
        """With the cache of keys and values; or if this model cannot use it so, without."""
        if self._keeps_cache and (cached := CachedTrees.of(self._model, len(texts))):
            walks = self._finished(texts, cached)
            if cached.agrees([walk.likeliest for walk in walks]):
                return [walk.bits() for walk in walks]
        self._keeps_cache = False
        return [walk.bits() for walk in self._finished(texts, RerunTrees(self._model))]

    def _finished(self, texts: list[list[bytes]], trees: Trees) -> list[_Walk]:
        prefix = self._model.aligner.prefix
        walks = [_Walk(pieces, root_of(prefix), self._has_mark) for pieces in texts]
        while True:
            steps = list(map(self._next_paths, walks))
            if not any(paths for _, paths in steps):
                return walks
            logits = trees.logits([[path.node for path in paths] for _, paths in steps])
            chances = logits.softmax(1).cpu().numpy()
            rows = np.split(chances, np.cumsum([len(paths) for _, paths in steps]))
            for walk, (place, paths), own in zip(walks, steps, rows, strict=False):
                if paths:
                    self._advance(walk, place, paths, own)

    def _next_paths(self, walk: _Walk) -> tuple[int, list[_Path]]:
        """The next byte at which sequences end, and the likeliest of those."""
        place = min(walk.waiting, default=len(walk.text))
        if place >= len(walk.text):
            return place, []
        paths = sorted(walk.waiting.pop(place), key=lambda path: -path.log_chance)
        least = paths[0].log_chance - self._margin
        walk.likeliest = paths[0].node
        return place, [path for path in paths[: self._sequences] if path.log_chance >= least]

    def _advance(self, walk: _Walk, place: int, paths: list[_Path], chances: Floats) -> None:
        """Follow each token that fits the text, and count those that reach a word's end."""
        first, last, best = 0, len(self._ids), paths[0].log_chance
        for end in range(place + 1, len(walk.text) + 1):
            start = walk.text[place:end]
            first = bisect_left(self._spellings, start, first, last)
            last = bisect_left(self._spellings, start + PAST_ANY_TOKEN, first, last)
            if first == last:
                return
            if end in walk.log_chances and end > walk.ends[0]:
                weights = np.exp([path.log_chance - best for path in paths])
                reached = best + _log(weights @ chances[:, self._ids[first:last]].sum(1))
                walk.log_chances[end] = np.logaddexp(walk.log_chances[end], reached)
            for token in self._ids[
                first : bisect_right(self._spellings, start, first, last)
            ].tolist():
                for path, chance in zip(paths, chances[:, token].tolist(), strict=True):
                    child = Node(token, path.node)
                    walk.waiting[end].append(_Path(path.log_chance + _log(chance), child))


def _log(chance: float) -> float:
    return math.log(max(chance, 1e-300))
