"""The nine patterns of Table 1, each as the (query, key) pairs of characters that it counts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from wordprobe.storage import Ints

OFFSETS = range(-5, 6)


@dataclass(frozen=True)
class Layout:
    """Places in a text, where neighbouring characters are one apart."""

    characters: Ints
    before: Ints  # for each character, the place of its [CLS]
    after: Ints  # and of its [SEP]
    firsts: Ints  # of each word
    lasts: Ints


class Pattern(NamedTuple):
    pairs: Callable[[Layout], tuple[Ints, Ints]]
    is_boundary: bool = False


PATTERNS = {
    "curr": Pattern(lambda s: (s.characters, s.characters)),
    "next": Pattern(lambda s: (s.characters, s.characters + 1)),
    "prev": Pattern(lambda s: (s.characters, s.characters - 1)),
    "cls": Pattern(lambda s: (s.characters, s.before)),
    "sep": Pattern(lambda s: (s.characters, s.after)),
    "first_last": Pattern(lambda s: (s.firsts, s.lasts), is_boundary=True),
    "last_first": Pattern(lambda s: (s.lasts, s.firsts), is_boundary=True),
    "first_next_first": Pattern(lambda s: (s.firsts[:-1], s.firsts[1:]), is_boundary=True),
    "last_prev_last": Pattern(lambda s: (s.lasts[1:], s.lasts[:-1]), is_boundary=True),
}
BOUNDARY_PATTERNS = [name for name, pattern in PATTERNS.items() if pattern.is_boundary]


def offset_name(unit: str, offset: int) -> str:
    """Figure 2's statistics: `word_back1`, `word_same`, `character_ahead2` and so on."""
    return f"{unit}_{'back' if offset < 0 else 'ahead'}{abs(offset)}" if offset else f"{unit}_same"


def matched_name(pattern: str) -> str:
    return f"{pattern}_matched"


def excess_name(pattern: str) -> str:
    return f"{pattern}_excess"
