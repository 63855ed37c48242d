"""Knockout: how much a model leans on a neighbouring character."""

from itertools import pairwise

from pydantic import PositiveInt

from wordprobe.measure import Measure
from wordprobe.settings import Settings

from .results import KnockoutResult
from .view import VIEW


class Knockout(Settings):
    characters: PositiveInt | None = 8000  # the most of the test sentences
    windows: PositiveInt = 3  # even parts of the depth, cut one at a time

    def layers(self, depth: int) -> list[range]:
        """Each window's layers: even parts of the depth, or single layers if there are fewer."""
        edges = {round(depth * part / self.windows) for part in range(self.windows + 1)}
        return [range(below + 1, last + 1) for below, last in pairwise(sorted(edges))]


MEASURE = Measure(
    name="knockout",
    compute=f"{__name__}.compute:compute",
    view=VIEW,
    settings=Knockout,
    result=KnockoutResult,
    reads=("test",),
    uses="head",
    default_for="all",
)
