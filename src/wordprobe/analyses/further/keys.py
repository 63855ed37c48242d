"""The key `further_models` of params.yaml, and how its entries must agree with the rest."""

from collections import Counter
from collections.abc import Iterator
from typing import Self

from pydantic import NonNegativeInt, model_validator

from wordprobe.config import BASE, RESERVED, Params
from wordprobe.models.settings import FurtherModel
from wordprobe.settings import Name, Settings

ROWS = {"ngrams", "best_vs_random"}  # that stand among models in a table


class PlacedModel(FurtherModel):
    """With its place in the study, which changes no result."""

    series: Name | None = None
    step: NonNegativeInt | None = None
    tuned_from_base: bool = False

    @model_validator(mode="after")
    def _is_placed(self) -> Self:
        if (self.series is None) != (self.step is None):
            raise ValueError("give both `series` and `step`, or neither")
        return self


class FurtherKeys(Settings):
    further_models: dict[Name, PlacedModel] = {}


def further_models(params: Params) -> dict[str, PlacedModel]:
    return params.part(FurtherKeys).further_models


def series(params: Params) -> dict[str, dict[int, str]]:
    """For each series, its models in the order of their steps."""
    found: dict[str, dict[int, str]] = {}
    for name, model in sorted(further_models(params).items(), key=lambda item: item[1].step or 0):
        if model.series and model.step is not None:
            found.setdefault(model.series, {})[model.step] = name
    return found


def ranked_models(params: Params) -> list[str]:
    """The base and the further models; of a series, only its last step."""
    earlier = {name for steps in series(params).values() for name in list(steps.values())[:-1]}
    return [BASE, *(name for name in params.further_models if name not in earlier)]


def problems(params: Params) -> Iterator[str]:
    models = further_models(params)
    for name in sorted(models.keys() & (RESERVED | ROWS | params.task.keys())):
        yield f"further_models.{name}: this name is a task's, or is reserved; choose another"
    places = Counter((model.series, model.step) for model in models.values() if model.series)
    for (name, step), count in places.items():
        if count > 1:
            yield f"further_models: the series {name} has step {step} twice"
    for label, count in Counter(map(params.display_name, [BASE, *models])).items():
        if count > 1:
            yield f"further_models: two models are shown as '{label}'; set another `display_name`"
    if models and "gaps" in params.skip:
        yield "skip: further models are ranked by the gap probe. Take gaps out of `skip`"
