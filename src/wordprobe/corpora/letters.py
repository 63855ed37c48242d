"""Characters: composing them, and telling the text's script from what markup is made of."""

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


def nfc(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def composed(text: str) -> tuple[str, list[int]]:
    """The text in NFC, and where in that each offset of `text` falls, from 0 to its length."""
    edges, before, letter = [0], 0, ""
    for character in text:
        if not unicodedata.combining(nfc(character)[0]) and (
            nfc(letter + character) == nfc(letter) + nfc(character)
        ):
            before, letter = edges[-1], ""
        letter += character
        edges.append(before + len(nfc(letter)))
    return nfc(text), edges
