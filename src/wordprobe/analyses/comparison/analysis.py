"""What a study leaves for `wordprobe compare`."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from wordprobe import layout
from wordprobe.analyses.comparison.scores import Scores
from wordprobe.analyses.floors.results import FloorResult
from wordprobe.analyses.probe.results import ProbeResult
from wordprobe.study.analysis import Analysis
from wordprobe.study.cells import Cell
from wordprobe.study.study import Study


def _scores_file(study: Study, _cells: list[Cell]) -> Iterator[tuple[Path, str]]:
    probes: dict[str, dict[str, ProbeResult]] = defaultdict(dict)
    results = study.results("probe", ProbeResult)
    for origin, result in results.items():
        probes[origin.model][origin.corpus] = result
    scores = Scores(
        model=study.params.model.name,
        probes=probes,
        floors={o.corpus: result for o, result in study.results("floors", FloorResult).items()},
        labels={
            corpus: study.label([origin for origin in results if origin.corpus == corpus])
            for corpus in study.params.corpora
        },
    )
    yield layout.SCORES, scores.as_json()


COMPARISON = Analysis(files=_scores_file)
