"""The nine patterns of Table 1, each as the (query, key) pairs of characters that it counts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wordprobe.arrays import Ints


@dataclass(frozen=True)
class Layout:
    """Characters 0 to `size` - 1, and where each word starts and ends. [CLS] stands at -1."""

    size: int
    firsts: Ints
    lasts: Ints

    @property
    def characters(self) -> Ints:
        return np.arange(self.size)


class Pattern(NamedTuple):
    pairs: Callable[[Layout], tuple[Ints, Ints]]
    is_boundary: bool = False


PATTERNS = {
    "curr": Pattern(lambda s: (s.characters, s.characters)),
    "next": Pattern(lambda s: (s.characters, s.characters + 1)),
    "prev": Pattern(lambda s: (s.characters, s.characters - 1)),
    "cls": Pattern(lambda s: (s.characters, np.full(s.size, -1))),
    "sep": Pattern(lambda s: (s.characters, np.full(s.size, s.size))),
    "first_last": Pattern(lambda s: (s.firsts, s.lasts), is_boundary=True),
    "last_first": Pattern(lambda s: (s.lasts, s.firsts), is_boundary=True),
    "first_next_first": Pattern(lambda s: (s.firsts[:-1], s.firsts[1:]), is_boundary=True),
    "last_prev_last": Pattern(lambda s: (s.lasts[1:], s.lasts[:-1]), is_boundary=True),
}
BOUNDARY_PATTERNS = [name for name, pattern in PATTERNS.items() if pattern.is_boundary]
OFFSETS = range(-5, 6)


def offset_name(unit: str, offset: int) -> str:
    """Figure 2's statistics: `word_back1`, `word_same`, `character_ahead2` and so on."""
    return f"{unit}_{'back' if offset < 0 else 'ahead'}{abs(offset)}" if offset else f"{unit}_same"


def matched_name(pattern: str) -> str:
    return f"{pattern}_matched"


def excess_name(pattern: str) -> str:
    return f"{pattern}_excess"
