"""The probe's keys in params.yaml, and how they must agree."""

from collections.abc import Iterator

from wordprobe.analyses.probe.settings import Features, Probe
from wordprobe.config import Params
from wordprobe.settings import Settings


class ProbeKeys(Settings):
    features: Features
    probe: Probe


def problems(params: Params) -> Iterator[str]:
    keys = params.part(ProbeKeys)
    probe = keys.probe
    if probe.c_choices and probe.recipe == "paper":
        yield "probe.c_choices: the recipe `paper` has no c. Set it to [], or use `converged`"
    solves = probe.recipe == "converged" or probe.selectivity or probe.description_length
    if solves and not keys.features.store:
        yield (
            "features.store: false serves only `probe.recipe: paper` without selectivity "
            "or description length, because a solver needs too many passes"
        )
