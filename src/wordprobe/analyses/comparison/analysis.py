"""What a study leaves for `wordprobe compare`."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TypeVar

from wordprobe import layout
from wordprobe.analyses.comparison.scores import Scores
from wordprobe.analyses.floors.results import FloorResult
from wordprobe.analyses.further.keys import ranked_models
from wordprobe.analyses.gaps.results import GapResult
from wordprobe.analyses.inputs.doubts import corpus_doubts
from wordprobe.analyses.knockout.results import KnockoutResult
from wordprobe.analyses.probe.results import ProbeResult
from wordprobe.privacy import public_text
from wordprobe.study.analysis import Analysis
from wordprobe.study.cells import Cell, Origin
from wordprobe.study.study import Study

T = TypeVar("T")


def _scores_file(study: Study, _cells: list[Cell]) -> Iterator[tuple[Path, str]]:
    params, probes = study.params, study.results("probe", ProbeResult)
    gaps = study.results("gaps", GapResult)
    scores = Scores(
        model=public_text(params.model.name),
        probes=_by_model(probes),
        floors={o.corpus: result for o, result in study.results("floors", FloorResult).items()},
        labels={
            corpus: study.label([origin for origin in probes if origin.corpus == corpus])
            for corpus in params.corpora
        },
        gaps=_by_model({o: result.model_copy(update={"curve": {}}) for o, result in gaps.items()}),
        knockouts=_by_model(study.results("knockout", KnockoutResult)),
        ranked={model: params.display_name(model) for model in ranked_models(params)},
        caveats={model: study.caveats(model) for model in ranked_models(params)},
        doubts={corpus: corpus_doubts(study, corpus) for corpus in params.corpora},
    )
    yield layout.SCORES, scores.as_json()


def _by_model(results: Mapping[Origin, T]) -> dict[str, dict[str, T]]:
    found: dict[str, dict[str, T]] = defaultdict(dict)
    for origin, result in results.items():
        found[origin.model][origin.corpus] = result
    return found


COMPARISON = Analysis(files=_scores_file)
