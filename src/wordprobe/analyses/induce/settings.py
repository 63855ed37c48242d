"""An entry of the key `induce` of params.yaml."""

from pydantic import PositiveInt

from wordprobe.settings import Settings


class Induce(Settings):
    characters: PositiveInt | None = 2500  # the most of test, and of dev
    threshold: float | None = None  # else the published one for bert-base-chinese, or by dev
