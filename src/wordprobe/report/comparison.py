"""Probe scores of several studies, side by side."""

from collections.abc import Iterator
from typing import Any

from wordprobe.analyses.floors.results import FloorResult
from wordprobe.analyses.probe.results import ProbeResult
from wordprobe.arrays import Floats
from wordprobe.intervals import Estimate
from wordprobe.report.study import Study
from wordprobe.segmentation.counts import f1_replicates
from wordprobe.storage import Stored

Row = dict[str, Any]


class Scores(Stored):
    """`scores.json`: what a comparison needs, down to each test sentence's counts."""

    model: str
    probes: dict[str, dict[str, ProbeResult]]  # by model, then by corpus
    floors: dict[str, FloorResult]
    labels: dict[str, str]  # each corpus's budget and stand-in


def study_scores(study: Study) -> Scores:
    probes = {
        model: own if model == "base" else {c: _best_layers_only(r) for c, r in own.items()}
        for model, own in study.probes.items()
    }
    labels = {
        corpus: study.label(tuple(("probe", m, corpus) for m in probes if corpus in probes[m]))
        for corpus in study.corpora
    }
    return Scores(model=study.params.model.name, probes=probes, floors=study.floors, labels=labels)


def _best_layers_only(result: ProbeResult) -> ProbeResult:
    runs = [
        run.model_copy(update={"counts": {run.best_layer: run.counts[run.best_layer]}})
        for run in result.runs
    ]
    return result.model_copy(update={"runs": runs})


def compare_scores(studies: dict[str, Scores]) -> Iterator[Row]:
    """Each of the first study's scores, and its counterpart in each other study."""
    first = next(iter(studies.values()))
    for model, results in first.probes.items():
        for corpus, reference in results.items():
            baseline = _measures(first, model, corpus, reference)
            for name, study in studies.items():
                if (match := _counterpart(study, model, corpus, reference)) is None:
                    continue
                result = study.probes[model][match]
                label = f"{study.model}. {study.labels[match]}"
                label += " A decoder cannot see the next character." * result.causal
                for measure, (layer, own) in _measures(study, model, match, reference).items():
                    delta = Estimate(value=None)
                    if study is not first and measure in baseline:
                        change = own - baseline[measure][1]
                        paired = result.test_set == reference.test_set
                        delta = Estimate.of(change) if paired else Estimate(value=change[0])
                    f1 = Estimate.of(own)
                    yield {
                        **{"model": model, "corpus": corpus, "measure": measure, "study": name},
                        **{"layer": layer, "f1": f1.value, "low": f1.low, "high": f1.high},
                        **{"delta": delta.value, "delta_low": delta.low, "delta_high": delta.high},
                        "label": label,
                    }


def _counterpart(study: Scores, model: str, corpus: str, reference: ProbeResult) -> str | None:
    """The corpus of that name, or else the one with the same test sentences."""
    results = study.probes.get(model, {})
    same = (name for name, result in results.items() if result.test_set == reference.test_set)
    return corpus if corpus in results else next(same, None)


def _measures(
    study: Scores, model: str, corpus: str, reference: ProbeResult
) -> dict[str, tuple[int | None, Floats]]:
    """A layer and F1's replicates for each measure. Depths are those of `reference`'s layers."""
    result = study.probes[model][corpus]
    measures: dict[str, tuple[int | None, Floats]] = {}
    measures["best"] = result.best_layers[0], result.best_replicates()
    if model != "base":
        return measures
    for share in (layer / reference.depth for layer in reference.layers):
        if (layer := round(share * result.depth)) in result.layers:
            counts = [run.counts[layer] for run in result.runs]
            measures[f"depth {share:.2f}"] = layer, f1_replicates(counts, result.test_set)
    floors = dict(study.floors[corpus].counts)
    if result.tokenizer_floor:
        floors["tokenizer"] = result.tokenizer_floor
    for kind, own in floors.items():
        measures[f"floor {kind}"] = None, f1_replicates([own], result.test_set)
    return measures
