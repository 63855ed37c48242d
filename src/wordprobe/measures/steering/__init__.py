"""Steering: whether a model's predictions follow its sense of where a word ends."""

from pydantic import PositiveInt

from wordprobe.measure import Measure
from wordprobe.settings import Settings

from .view import VIEW


class SteeringSizes(Settings):
    """The most characters of each split."""

    train: PositiveInt | None = 20_000  # for the direction
    test: PositiveInt | None = 20_000


class Steering(Settings):
    characters: SteeringSizes = SteeringSizes()
    # A masked model reads its sentences again, with other masks, until there is this much.
    weight: PositiveInt = 300  # in training
    sites: PositiveInt = 3000  # in test


MEASURE = Measure(
    name="steering",
    compute=f"{__name__}.compute:compute",
    view=VIEW,
    settings=Steering,
    uses="head",
    default_for="all",
)
