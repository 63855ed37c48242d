"""The characters around each character, as the floors of n-grams read them."""

import numpy as np

from wordprobe.arrays import Ints
from wordprobe.segmentation.scores import Gold

CODE_POINTS = 0x110000
NGRAM_CS = (1.0, 10.0, 100.0)


def windows(gold: Gold, reach: int) -> Ints:
    """[characters, 2 * reach + 1] code points, with zeros beyond the ends of a sentence."""
    gap = "\0" * reach
    text = gap + gap.join(sentence.text for sentence in gold.sentences) + gap
    codes = np.frombuffer(text.encode("utf-32-le"), dtype=np.uint32).astype(np.int64)
    around = np.lib.stride_tricks.sliding_window_view(codes, 2 * reach + 1)
    return around[around[:, reach] != 0]


def with_bigrams(window: Ints) -> Ints:
    return np.hstack([window, window[:, :-1] * CODE_POINTS + window[:, 1:]])
