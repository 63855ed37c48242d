"""Seeded pools and samples.

A text's pool follows from a hash of the text alone, so no budget, list or other text can move
it, and equal texts always land together. A sample is a prefix of one seeded order, so a larger
budget extends a smaller one.
"""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TypeVar

from wordprobe.corpora.records import FULL_WIDTH, Example, Sentence

Item = TypeVar("Item", Sentence, Example)

POOL_ENDS = {"test": 0.2, "dev": 0.3, "tuning": 0.55, "train": 1.0}
TASK_DEV_SHARE = 0.15


def identity(text: str) -> str:
    """What makes two texts the same: neither spaces nor the width of characters count."""
    return "".join(text.split()).translate(FULL_WIDTH)


def chance(*key: object) -> float:
    """A number in [0, 1) that depends on `key` alone."""
    hashed = hashlib.sha256("\0".join(map(str, key)).encode()).digest()
    return int.from_bytes(hashed[:6]) / 2**48


def pool_of(text: str, seed: int) -> str:
    point = chance("pool", seed, identity(text))
    return next(name for name, end in POOL_ENDS.items() if point < end)


def is_task_dev(text: str, seed: int) -> bool:
    return chance("task dev", seed, identity(text)) < TASK_DEV_SHARE


def shuffled(items: Iterable[Item], seed: int) -> list[Item]:
    seen: Counter[str] = Counter()

    def place(item: Item) -> float:
        text = item.text
        seen[text] += 1  # so that a text's copies scatter
        return chance("order", seed, text, seen[text])

    return sorted(items, key=place)


def within_budget(sentences: Iterable[Sentence], characters: int | None) -> list[Sentence]:
    """The shortest prefix that holds `characters`. No sentence is cut."""
    if characters is None:
        return list(sentences)
    taken, total = [], 0
    for sentence in sentences:
        if total >= characters:
            break
        taken.append(sentence)
        total += len(sentence)
    return taken


def overlap(seen: Iterable[str], held_out: Sequence[str]) -> int:
    """How many held-out texts are also among those seen."""
    known = set(map(identity, seen))
    return sum(identity(text) in known for text in held_out)
