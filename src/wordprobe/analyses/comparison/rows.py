"""Word F1 in several studies, each beside the first."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from wordprobe.analyses.comparison.scores import Scores
from wordprobe.analyses.gaps.results import GapResult
from wordprobe.analyses.probe import paired
from wordprobe.analyses.probe.results import ProbeResult
from wordprobe.config import BASE
from wordprobe.scores.intervals import Estimate
from wordprobe.scores.words import f1_replicates
from wordprobe.storage import Floats

OTHER_SENTENCES, OTHER_SAMPLE = "other sentences", "other training sample"


class _F1(NamedTuple):
    layer: int | None
    replicates: Floats


Result = ProbeResult | GapResult


def compare_scores(studies: dict[str, Scores]) -> Iterator[dict[str, Any]]:
    """Each of the first study's scores, and its counterpart in each other study."""
    yield from _tag_rows(studies)
    yield from _gap_rows(studies)


def _tag_rows(studies: dict[str, Scores]) -> Iterator[dict[str, Any]]:
    first = next(iter(studies.values()))
    for model, results in first.probes.items():
        for corpus, reference in results.items():
            baseline = _measures(first, model, corpus, reference)
            for name, study in studies.items():
                match = _counterpart(study.probes.get(model, {}), corpus, reference)
                if match is None:
                    continue
                result = study.probes[model][match]
                label = _label(study, model, match)
                if result.causal:
                    label += " A decoder cannot see the next character."
                caveat = _why_unpaired(first, corpus, reference, study, match, result)
                for measure, score in _measures(study, model, match, reference).items():
                    delta = Estimate(value=None)
                    if study is not first and measure in baseline:
                        delta = _change(score, baseline[measure], caveat)
                        if measure == "best" and not caveat:
                            delta = paired.delta([paired.Pair(result, reference)])
                    yield _row((model, corpus, measure, name), score, delta, label, caveat)


def _gap_rows(studies: dict[str, Scores]) -> Iterator[dict[str, Any]]:
    first = next(iter(studies.values()))
    for model, results in first.gaps.items():
        for corpus, reference in results.items():
            baseline = _gap_measures(reference)
            for name, study in studies.items():
                match = _counterpart(study.gaps.get(model, {}), corpus, reference)
                if match is None:
                    continue
                result, label = study.gaps[model][match], _label(study, model, match)
                caveat = OTHER_SAMPLE if result.train_set != reference.train_set else ""
                caveat = OTHER_SENTENCES if result.test_set != reference.test_set else caveat
                for measure, score in _gap_measures(result).items():
                    delta = Estimate(value=None)
                    if study is not first:
                        delta = _change(score, baseline[measure], caveat)
                    yield _row((model, corpus, measure, name), score, delta, label, caveat)


def _label(study: Scores, model: str, corpus: str) -> str:
    is_further = model != BASE and model in study.ranked
    return f"{study.ranked[model] if is_further else study.model}. {study.labels[corpus]}"


def _change(score: _F1, baseline: _F1, caveat: str) -> Estimate:
    change = score.replicates - baseline.replicates
    return Estimate(value=change[0]) if caveat else Estimate.of(change)


def _row(
    place: tuple[str, str, str, str], score: _F1, delta: Estimate, label: str, caveat: str
) -> dict[str, Any]:
    f1 = Estimate.of(score.replicates)
    return {
        **dict(zip(("model", "corpus", "measure", "study"), place, strict=True)),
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
        return OTHER_SENTENCES
    if result.train_set and reference.train_set:
        is_other = result.train_set != reference.train_set
    elif match in study.floors and corpus in first.floors:
        # Format 1 does not name its training sample, but its floors give it away.
        ours, theirs = study.floors[match].counts, first.floors[corpus].counts
        is_other = result.decoding == reference.decoding and ours != theirs
    else:
        return "perhaps another training sample"
    return OTHER_SAMPLE if is_other else ""


def _counterpart(results: Mapping[str, Result], corpus: str, reference: Result) -> str | None:
    """The corpus of that name, or else the one with the same test sentences."""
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
    floors = dict(study.floors[corpus].counts) if corpus in study.floors else {}
    if result.tokenizer_floor:
        floors["tokenizer"] = result.tokenizer_floor
    for kind, floor in floors.items():
        measures[f"floor {kind}"] = _F1(None, f1_replicates([floor], result.test_set))
    return measures


def _gap_measures(result: GapResult) -> dict[str, _F1]:
    best = result.full.layers[result.best_layer]
    return {
        "gaps": _F1(result.best_layer, result.f1(best.alone)),
        "gaps with ngrams": _F1(result.best_layer, result.f1(best.with_ngrams)),
    }
