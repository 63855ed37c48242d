"""Knockout's key in params.yaml."""

from wordprobe.analyses.knockout.settings import Knockout
from wordprobe.settings import Settings


class KnockoutKeys(Settings):
    knockout: Knockout = Knockout()
