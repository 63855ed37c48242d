"""Attention: the mean weight that each head gives to each pattern."""

from wordprobe.keys import Attention
from wordprobe.measure import Measure
from wordprobe.scores.results import AttentionResult

from .view import VIEW

MEASURE = Measure(
    name="attention",
    compute=f"{__name__}.compute:compute",
    view=VIEW,
    settings=Attention,
    result=AttentionResult,
    reads=("raw",),
    default_for="base",
)
