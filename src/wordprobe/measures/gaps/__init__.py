"""The gap probe: what hidden states add to n-grams at each possible boundary."""

from wordprobe.keys import Gaps
from wordprobe.measure import Measure
from wordprobe.scores.results import GapResult

from .view import VIEW

MEASURE = Measure(
    name="gaps",
    compute=f"{__name__}.compute:compute",
    view=VIEW,
    settings=Gaps,
    result=GapResult,
    needs=("features", "probe.c", "probe.c_choices"),
    reads=("train", "test", "raw"),
    uses="hidden states",
    default_for="all",
    at_every_step=True,
)
