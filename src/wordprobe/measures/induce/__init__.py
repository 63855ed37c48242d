"""Induced words: those that a model finds with no probe."""

from pydantic import PositiveInt

from wordprobe.measure import Measure
from wordprobe.settings import Settings

from .results import InducedResult
from .view import VIEW


class Induce(Settings):
    characters: PositiveInt | None = 2500  # the most of test, and of dev
    threshold: float | None = None  # else the published one for bert-base-chinese, or by dev


MEASURE = Measure(
    name="induce",
    compute=f"{__name__}.compute:compute",
    view=VIEW,
    settings=Induce,
    result=InducedResult,
    reads=("test", "text"),
)
