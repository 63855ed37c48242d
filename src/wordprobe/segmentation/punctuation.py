"""Punctuation, beside which a word always ends."""

import unicodedata

import numpy as np
from numpy.typing import NDArray


def is_punctuation(text: str) -> NDArray[np.bool_]:
    """For each character, whether Unicode counts it as punctuation."""
    return np.array([unicodedata.category(character)[0] == "P" for character in text], dtype=bool)


def open_gaps(text: str) -> NDArray[np.bool_]:
    """For each gap between two characters, whether neither is punctuation."""
    marks = is_punctuation(text)
    return ~marks[:-1] & ~marks[1:]
