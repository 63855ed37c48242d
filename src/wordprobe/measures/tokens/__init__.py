"""Tokens against words: where a tokenizer and the words disagree."""

from wordprobe.measure import Measure

from .view import VIEW

MEASURE = Measure(
    name="tokens",
    compute=f"{__name__}.compute:compute",
    view=VIEW,
    reads=("test",),
    uses="tokenizer",
    default_for="all",
)
