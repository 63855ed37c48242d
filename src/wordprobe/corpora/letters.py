"""Telling the text's own script from the Latin letters, digits and marks that markup is made of."""

import unicodedata
from collections.abc import Iterable
from functools import cache

TSHEG = "་"  # ends a Tibetan syllable, so it is part of the spelling


@cache
def is_script(character: str) -> bool:
    """Whether this belongs to a script without capitals, such as Chinese, kana or Thai."""
    return unicodedata.category(character) in ("Lo", "Lm", "Mn", "Mc") or character in ("〇", TSHEG)


def has_script(word: str) -> bool:
    return any(map(is_script, word))


def share(answers: Iterable[object]) -> float:
    """The share of `answers` that are true, or 0 if there are none."""
    truths = [bool(answer) for answer in answers]
    return sum(truths) / len(truths) if truths else 0.0
