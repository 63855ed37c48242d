"""The baselines of the tag probe, which need no language model."""

from wordprobe.measure import Measure
from wordprobe.scores.results import FloorResult

from .view import VIEW

MEASURE = Measure(
    name="floors",
    compute=f"{__name__}.compute:compute",
    view=VIEW,
    result=FloorResult,
    needs=("probe.decoding",),
    uses="no model",
    default_for="base",
)
