"""An entry of the key `erasure` of params.yaml."""

from typing import Annotated

from pydantic import Field, PositiveInt

from wordprobe.settings import Items, Settings


class Sizes(Settings):
    """The most characters of each split."""

    train: PositiveInt | None = 20_000  # to fit the erasers to
    dev: PositiveInt | None = 5000  # to fit the probes to
    test: PositiveInt | None = 5000


class Erasure(Settings):
    layers: Annotated[Items[PositiveInt], Field(min_length=1)] | None = None
    characters: Sizes = Sizes()

    def erased_layers(self, depth: int) -> list[int]:
        """Those given, or else the layers at a quarter, half and three quarters of the depth."""
        return sorted(set(self.layers or (max(1, round(depth * part / 4)) for part in (1, 2, 3))))
