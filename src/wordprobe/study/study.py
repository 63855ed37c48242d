"""The results that the pipeline calls for. Those of a removed stage are never read."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

from wordprobe import layout
from wordprobe.config import BASE, Params
from wordprobe.storage import Stored
from wordprobe.study.budgets import Budget, in_brief
from wordprobe.study.cells import Cell, Origin

if TYPE_CHECKING:
    from wordprobe.study.analysis import ModelMaker, StageKind

S = TypeVar("S", bound=Stored)
STAND_INS_NAMED = 4  # in a brief label


class Study:
    """`origins` may be just the stages behind one cell, so an analysis asks which there are."""

    def __init__(
        self, params: Params, origins: Sequence[Origin], kinds: Mapping[str, "StageKind"]
    ) -> None:
        self.params = params
        self._origins, self._kinds = origins, kinds
        self._results: dict[Origin, Any] = {}
        self._makers = {o.model: o for o in origins if kinds[o.kind].makes_model}

    def origins(self, kind: str) -> list[Origin]:
        return [origin for origin in self._origins if origin.kind == kind]

    def has(self, origin: Origin) -> bool:
        return origin in self._origins

    def result(self, origin: Origin, stored: type[S]) -> S:
        if origin not in self._results:
            self._results[origin] = stored.load(layout.result(origin.kind, *origin.arguments))
        return self._results[origin]

    def results(self, kind: str, stored: type[S]) -> dict[Origin, S]:
        return {origin: self.result(origin, stored) for origin in self.origins(kind)}

    def caveats(self, model: str) -> tuple[str, ...]:
        """What a reader of any of this model's numbers must be told."""
        maker = self._maker(model)
        return tuple(maker.caveats(self, model)) if maker else ()

    def name(self, model: str) -> str:
        """What people call a model."""
        maker = self._maker(model)
        return maker.name(self.params, model) if maker else self.params.display_name(model)

    def stand_ins(self, origins: Sequence[Origin]) -> str:
        return "; ".join(self._stand_ins(origins))

    def budget(self, origins: Sequence[Origin]) -> str:
        parts = (part for budget in self._budgets(origins) for part in budget.parts)
        return "; ".join(dict.fromkeys(parts))

    def label(self, origins: Sequence[Origin]) -> str:
        """The budgets and stand-ins in brief, to be shown wherever numbers from `origins` are."""
        named = self._stand_ins(origins)
        if (more := len(named) - STAND_INS_NAMED) > 1:
            named[STAND_INS_NAMED:] = [f"and {more} more"]
        parts = {"Budget": list(in_brief(self._budgets(origins))), "Stand-ins": named}
        return " ".join(f"{name}: {'; '.join(texts)}." for name, texts in parts.items() if texts)

    def in_full(self) -> dict[str, list[str]]:
        """Every stand-in, budget and tokenization of the study, by kind."""
        owners: dict[str, dict[str, None]] = {}  # of each budget
        fed = []
        for budget in filter(None, map(self._budget, self._origins)):
            owners.setdefault(budget.text, {})[budget.model] = None
            if budget.tokenization:
                fed.append(f"{budget.model}, {budget.subject}: {budget.tokenization.describe()}")
        return {
            "Stand-ins": self._stand_ins(self._origins),
            "Budgets": [f"{text} ({'; '.join(models)})" for text, models in owners.items()],
            "How text was fed": list(dict.fromkeys(fed)),
        }

    def _stand_ins(self, origins: Sequence[Origin]) -> list[str]:
        params = self.params
        tasks = (origin.task or origin.model for origin in origins)
        labels = {
            f"{name} task": params.task[name].stand_in for name in tasks if name in params.tasks
        }
        labels |= {o.corpus: params.corpus[o.corpus].stand_in for o in origins if o.corpus}
        return [f"{name}: {label}" for name, label in labels.items() if label]

    def _budgets(self, origins: Sequence[Origin]) -> list[Budget]:
        """Those of each stage, and of the one that made its model."""
        stages = (s for origin in origins for s in (origin, self._makers.get(origin.model)) if s)
        return [budget for stage in stages if (budget := self._budget(stage))]

    def _budget(self, stage: Origin) -> Budget | None:
        say = self._kinds[stage.kind].budget
        return replace(say(self, stage), model=self.name(stage.model or BASE)) if say else None

    def _maker(self, model: str) -> "ModelMaker | None":
        return self._kinds[self._makers[model].kind].makes_model if model in self._makers else None


def origins_of(cells: Iterable[Cell]) -> list[Origin]:
    return list(dict.fromkeys(origin for cell in cells for origin in cell.origins))
