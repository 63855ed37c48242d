"""New words: whether a model learns how to segment a string from meeting it once."""

from pydantic import PositiveInt

from wordprobe.measure import Measure
from wordprobe.settings import Settings

from .view import VIEW


class NewWords(Settings):
    items: PositiveInt = 120  # the most that are made; each is four short inputs


MEASURE = Measure(
    name="new_words",
    compute=f"{__name__}.compute:compute",
    view=VIEW,
    settings=NewWords,
    builds_on=("gaps",),
    reads=("train", "test", "raw"),
    default_for="all",
    at_every_step=True,
)
