"""A model on one corpus, as the leaderboard takes it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from wordprobe.analyses.further.keys import ranked_models
from wordprobe.analyses.gaps.results import GapResult
from wordprobe.analyses.knockout.results import KnockoutResult
from wordprobe.analyses.probe.results import ProbeResult
from wordprobe.models.settings import Tokenization
from wordprobe.storage import Floats
from wordprobe.study.cells import Origin
from wordprobe.study.study import Study


@dataclass(frozen=True)
class Contender:
    name: str  # in cells' ids
    label: str
    gaps: GapResult | None
    tags: ProbeResult | None
    knockout: KnockoutResult | None = None
    origins: Mapping[str, Origin] = field(default_factory=dict)  # by kind; none outside a study
    notes: tuple[str, ...] = ()

    @property
    def test_set(self) -> str:
        result = self.gaps or self.tags
        return result.test_set if result else ""

    @property
    def tokenization(self) -> Tokenization | None:
        result = self.gaps or self.tags
        return result.tokenization if result else None


def bits_with_ngrams(gaps: GapResult, layer: int | None = None) -> Floats:
    """Replicates of what models are ranked by; unless given, at the layer that is best on dev."""
    return gaps.bits(gaps.full.layers[gaps.best_layer if layer is None else layer].with_ngrams)


def contenders(study: Study, corpus: str) -> Iterator[Contender]:
    for model in ranked_models(study.params):
        kinds = ("gaps", "probe", "knockout")
        gaps, tags, knockout = origins = [Origin(k, model=model, corpus=corpus) for k in kinds]
        yield Contender(
            name=model,
            label=study.params.display_name(model),
            gaps=study.result(gaps, GapResult) if study.has(gaps) else None,
            tags=study.result(tags, ProbeResult) if study.has(tags) else None,
            knockout=study.result(knockout, KnockoutResult) if study.has(knockout) else None,
            origins={origin.kind: origin for origin in origins if study.has(origin)},
            notes=study.caveats(model),
        )
