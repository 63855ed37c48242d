"""The key `gaps` of params.yaml."""

from pydantic import NonNegativeInt, PositiveInt

from wordprobe.settings import Items, Settings


class Curve(Settings):
    layer: NonNegativeInt | None = None  # else the best on dev
    sizes: Items[PositiveInt] = (500, 2000, 5000)  # in training characters
    samples: PositiveInt = 3
    ngram_sizes: Items[PositiveInt] = (100_000,)  # for n-grams alone, which need no dump


class Gaps(Settings):
    characters: PositiveInt | None = 100_000  # the most of train and of dev, as they are in memory
    curve: Curve = Curve()
