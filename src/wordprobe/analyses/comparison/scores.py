"""`scores.json`, and the comparison of several."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from wordprobe.analyses.floors.results import FloorResult
from wordprobe.analyses.probe import paired
from wordprobe.analyses.probe.results import ProbeResult
from wordprobe.arrays import Floats
from wordprobe.config import BASE
from wordprobe.intervals import Estimate
from wordprobe.segmentation.counts import f1_replicates
from wordprobe.storage import Stored


class Scores(Stored):
    """What a comparison needs, down to each test sentence's counts.

    Format 1 has no counts on dev, and of a tuned model only those of its best layer.
    """

    format: int = 2
    model: str
    probes: dict[str, dict[str, ProbeResult]]  # by model, then by corpus
    floors: dict[str, FloorResult]
    labels: dict[str, str]  # each corpus's budget and stand-in


class _F1(NamedTuple):
    layer: int | None
    replicates: Floats


def compare_scores(studies: dict[str, Scores]) -> Iterator[dict[str, Any]]:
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
                if result.causal:
                    label += " A decoder cannot see the next character."
                caveat = _why_unpaired(first, corpus, reference, study, match, result)
                for measure, score in _measures(study, model, match, reference).items():
                    delta = Estimate(value=None)
                    if study is not first and measure in baseline:
                        change = score.replicates - baseline[measure].replicates
                        if caveat:
                            delta = Estimate(value=change[0])
                        elif measure == "best":
                            delta = paired.delta([paired.Pair(result, reference)])
                        else:
                            delta = Estimate.of(change)
                    f1 = Estimate.of(score.replicates)
                    yield {
                        **{"model": model, "corpus": corpus, "measure": measure, "study": name},
                        **{"layer": score.layer, "f1": f1.value, "low": f1.low, "high": f1.high},
                        **{"delta": delta.value, "delta_low": delta.low, "delta_high": delta.high},
                        "label": label,
                        "caveat": caveat,
                    }


def _why_unpaired(
    first: Scores,
    corpus: str,
    reference: ProbeResult,
    study: Scores,
    match: str,
    result: ProbeResult,
) -> str:
    """Why an interval over the test sentences would leave out much of a difference's noise."""
    if result.test_set != reference.test_set:
        return "other sentences"
    if result.train_set and reference.train_set:
        is_other = result.train_set != reference.train_set
    else:  # format 1 does not name its training sample, but its floors give it away
        ours, theirs = study.floors[match].counts, first.floors[corpus].counts
        is_other = result.decoding == reference.decoding and ours != theirs
    return "other training sample" if is_other else ""


def _counterpart(study: Scores, model: str, corpus: str, reference: ProbeResult) -> str | None:
    """The corpus of that name, or else the one with the same test sentences."""
    results = study.probes.get(model, {})
    same = (name for name, result in results.items() if result.test_set == reference.test_set)
    return corpus if corpus in results else next(same, None)


def _measures(study: Scores, model: str, corpus: str, reference: ProbeResult) -> dict[str, _F1]:
    """F1 at the best layer; for the base model, also at `reference`'s depths, and the floors."""
    result = study.probes[model][corpus]
    measures = {"best": _F1(result.best_layers[0], result.best_replicates())}
    if model != BASE:
        return measures
    for share in (layer / reference.depth for layer in reference.layers):
        if (layer := round(share * result.depth)) in result.layers:
            counts = [run.counts[layer] for run in result.runs]
            measures[f"depth {share:.2f}"] = _F1(layer, f1_replicates(counts, result.test_set))
    floors = dict(study.floors[corpus].counts)
    if result.tokenizer_floor:
        floors["tokenizer"] = result.tokenizer_floor
    for kind, floor in floors.items():
        measures[f"floor {kind}"] = _F1(None, f1_replicates([floor], result.test_set))
    return measures
