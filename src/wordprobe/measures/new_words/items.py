"""The items of the test: a made-up word, a clause that shows it, and a clause that asks for it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise
from random import Random
from statistics import fmean
from typing import NamedTuple

import numpy as np

from wordprobe.corpora.prepared import Corpus
from wordprobe.corpora.records import Sentence
from wordprobe.scores.gaps import GoldGaps

HAN = re.compile("[\u3400-\u4dbf\u4e00-\u9fff]+")
CLAUSE_ENDS = frozenset("，。；！？,;!?")
FULL_STOP = "。"
SHORTEST, LONGEST = 7, 21  # characters of a clause
PRIOR_LINES = 2  # so that a place which few lines reach has about the usual rate of boundaries
TRIES = 200  # to find four characters for an item


class Slot(NamedTuple):
    """A clause, and where its characters are replaced."""

    text: str
    start: int

    def holding(self, pair: str, offset: int = 0) -> str:
        start = self.start + offset
        return self.text[:start] + pair + self.text[start + len(pair) :] + FULL_STOP


class Item(NamedTuple):
    frame: Slot  # at two words of two characters
    target: Slot  # at one such word
    word: str
    control: str  # two other characters, which the target does not hold
    word_offset: int  # 0 or 2: which of the frame's two words is replaced

    def inputs(self) -> list[str]:
        """The new word across a boundary and as a word, and then the control in the same ways."""
        return [
            self.frame.holding(pair, offset) + self.target.holding(self.word)
            for pair in (self.word, self.control)
            for offset in (1, self.word_offset)
        ]

    @property
    def gap(self) -> int:
        """The number of the gap inside the target's new word, in each of the inputs."""
        return len(self.frame.text + FULL_STOP) + self.target.start


def make_items(corpus: Corpus, most: int, seed: int) -> list[Item]:
    """They depend on the text alone, so that all models get the same."""
    random = Random(seed)
    clauses = list({"".join(words): words for words in _clauses(corpus.test)}.values())
    random.shuffle(clauses)
    frames = list(_slots(clauses, random, is_frame=True))[:most]
    # Clauses that are no frame come first, so that few items share any text.
    used = {frame.text for frame in frames}
    targets = sorted(_slots(clauses, random, is_frame=False), key=lambda slot: slot.text in used)
    words = (word for sentence in corpus.train for word in sentence.words)
    letters = sorted({c for word in words if len(word) == 2 and HAN.fullmatch(word) for c in word})
    sentences = chain(corpus.raw(), *corpus.splits.values())
    met = {pair for sentence in sentences for pair in pairwise(sentence.text)}
    items: list[Item] = []
    for frame in frames:
        target = next((slot for slot in targets if slot.text != frame.text), None)
        pairs = target and _unmet_pairs(letters, frame.text + target.text, met, random)
        if target and pairs:
            targets.remove(target)
            items.append(Item(frame, target, *pairs, word_offset=2 * (len(items) % 2)))
    return items


def position_effect(items: Sequence[Item], train: Sequence[Sentence]) -> float:
    """The effect, in points, of a model that only passed on where in its line the word stood.

    Across a boundary, the word lies one place aside. In verse, that alone tells if it is split.
    """
    gaps = GoldGaps(train)
    places = gaps.after - gaps.gold.starts[gaps.sentence]  # characters before each position
    cuts, seen = (np.bincount(places, w, LONGEST + 1) for w in (gaps.cuts, None))
    rates = (cuts + PRIOR_LINES * gaps.cuts.mean()) / (seen + PRIOR_LINES)
    changes = (rates[i.frame.start + 2] - rates[i.frame.start + i.word_offset + 1] for i in items)
    return 100 * fmean(changes)


def _clauses(sentences: Iterable[Sentence]) -> Iterator[list[str]]:
    """The words of each clause that has a fit length, and nothing but Han characters."""
    for sentence in sentences:
        words: list[str] = []
        for word in (*sentence.words, FULL_STOP):
            if word not in CLAUSE_ENDS:
                words.append(word)
                continue
            if SHORTEST <= len(text := "".join(words)) <= LONGEST and HAN.fullmatch(text):
                yield words
            words = []


def _slots(clauses: Iterable[list[str]], random: Random, is_frame: bool) -> Iterator[Slot]:
    """One place in each clause that has any."""
    for words in clauses:
        is_pair = [len(word) == 2 for word in words]
        if is_frame:
            places = [n for n, both in enumerate(pairwise(is_pair)) if all(both)]
        else:
            places = [n for n in range(1, len(words) - 1) if is_pair[n]]
        if places:
            yield Slot("".join(words), len("".join(words[: random.choice(places)])))


def _unmet_pairs(
    letters: Sequence[str], clauses: str, met: set[tuple[str, str]], random: Random
) -> tuple[str, str] | None:
    free = [letter for letter in letters if letter not in clauses]
    for _ in range(TRIES if len(free) >= 4 else 0):
        a, b, c, d = random.sample(free, 4)
        if (a, b) not in met and (c, d) not in met:
            return a + b, c + d
    return None
