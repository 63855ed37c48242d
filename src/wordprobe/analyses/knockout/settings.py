"""The key `knockout` of params.yaml."""

from itertools import pairwise

from pydantic import PositiveInt

from wordprobe.settings import Settings


class Knockout(Settings):
    characters: PositiveInt | None = 8000  # the most of the test sentences
    windows: PositiveInt = 3

    def layers(self, depth: int) -> list[range]:
        """Each window's layers: even parts of the depth, or single layers if there are fewer."""
        edges = {round(depth * part / self.windows) for part in range(self.windows + 1)}
        return [range(below + 1, last + 1) for below, last in pairwise(sorted(edges))]
