"""The results that the pipeline calls for. Those of a removed stage are never read."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from wordprobe import layout
from wordprobe.storage import Stored
from wordprobe.study.cells import Cell, Origin

if TYPE_CHECKING:
    from wordprobe.config import Params
    from wordprobe.study.analysis import StageKind

S = TypeVar("S", bound=Stored)


class Study:
    """`origins` may be just the stages behind one cell, so an analysis asks which there are."""

    def __init__(
        self, params: "Params", origins: Sequence[Origin], kinds: Mapping[str, "StageKind"]
    ) -> None:
        self.params = params
        self._origins, self._kinds = origins, kinds
        self._results: dict[Origin, Any] = {}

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
        makers = (self._kinds[origin.kind].makes_model for origin in self._makers(model))
        return tuple(caveat for maker in makers if maker for caveat in maker.caveats(self, model))

    def stand_ins(self, origins: Sequence[Origin]) -> str:
        params = self.params
        tasks = (origin.task or origin.model for origin in origins)
        labels = {
            f"{name} task": params.task[name].stand_in for name in tasks if name in params.tasks
        }
        labels |= {o.corpus: params.corpus[o.corpus].stand_in for o in origins if o.corpus}
        return "; ".join(f"{name}: {label}" for name, label in labels.items() if label)

    def budget(self, origins: Sequence[Origin]) -> str:
        stages = [stage for origin in origins for stage in (origin, *self._makers(origin.model))]
        texts = (say(self, stage) for stage in stages if (say := self._kinds[stage.kind].budget))
        return "; ".join(dict.fromkeys(part for text in texts for part in text.split("; ")))

    def label(self, origins: Sequence[Origin]) -> str:
        """The budgets and stand-ins, to be shown wherever numbers from `origins` are."""
        parts = {"Budget": self.budget(origins), "Stand-ins": self.stand_ins(origins)}
        return " ".join(f"{name}: {text}." for name, text in parts.items() if text)

    def _makers(self, model: str) -> list[Origin]:
        return [o for o in self._origins if o.model == model and self._kinds[o.kind].makes_model]


def origins_of(cells: Iterable[Cell]) -> list[Origin]:
    return list(dict.fromkeys(origin for cell in cells for origin in cell.origins))
