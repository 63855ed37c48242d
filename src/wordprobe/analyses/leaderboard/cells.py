"""The leaderboard of each corpus, and the differences between its models."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from wordprobe.analyses.further.keys import ranked_models
from wordprobe.analyses.gaps.results import GapResult
from wordprobe.analyses.inputs.doubts import with_doubts
from wordprobe.analyses.knockout.cells import matching_doubts, why_empty
from wordprobe.analyses.leaderboard.contenders import Contender, bits_with_ngrams, contenders
from wordprobe.analyses.leaderboard.ranking import Differences, best_depth, differences, rank
from wordprobe.analyses.probe.cells import readout_notes
from wordprobe.models.settings import WARNING_PERCENT
from wordprobe.scores.intervals import Estimate
from wordprobe.scores.words import f1_replicates
from wordprobe.study.cells import NO_CHANGE, Cell, Unit
from wordprobe.study.study import Study

COLUMNS = {
    "rank": Unit.COUNT,
    "bits_with_ngrams": Unit.BITS_PER_GAP,
    "floor_bits": Unit.BITS_PER_GAP,
    "bits_beyond_ngrams": Unit.CHANGE_IN_BITS,
    "f1_with_ngrams": Unit.PERCENT,
    "f1": Unit.PERCENT,
    "tags_f1": Unit.PERCENT,
    "tokenizer_f1": Unit.PERCENT,
    "depth": Unit.RATIO,
    "knockout": Unit.CHANGE_IN_LOSS,
}
NOT_RANKED = "without a gap probe, a model is not ranked"
OTHER_SAMPLE = "the probes had different training samples, so the pair has no interval"
SOME_LAYERS = "not all layers were probed"
MANY_UNKNOWN = f"{WARNING_PERCENT}% or more of the characters are unknown to the model"


def make_cells(study: Study) -> Iterator[Cell]:
    if has_leaderboard(study):
        for corpus in study.params.corpora:
            yield from with_doubts(study, board_cells(corpus, list(contenders(study, corpus))))


def has_leaderboard(study: Study) -> bool:
    return len(ranked_models(study.params)) > 1


def in_order(models: Sequence[Contender]) -> list[Contender]:
    """The best first, and those without a gap probe last."""
    return sorted(models, key=lambda m: bits_with_ngrams(m.gaps)[0] if m.gaps else float("inf"))


def board_cells(corpus: str, models: Sequence[Contender]) -> Iterator[Cell]:
    """`models` share their test sentences."""
    ranked = [model for model in models if model.gaps]
    pairs = differences({model.name: model.gaps for model in models if model.gaps})
    for model in in_order(models):
        cells = [_rank_cell(corpus, model, ranked, pairs), *_score_cells(corpus, model)]
        yield from sorted(cells, key=lambda cell: list(COLUMNS).index(cell.column))
    yield from _floor_cells(corpus, ranked)
    yield from _pair_cells(corpus, ranked, pairs)


def _cell(corpus: str, model: Contender, column: str, estimate: Estimate, kind: str) -> Cell:
    return Cell(
        table="leaderboard",
        part=corpus,
        row=model.name,
        column=column,
        row_label=model.label,
        measure=f"leaderboard/{column}",
        unit=COLUMNS[column],
        model=model.name,
        corpus=corpus,
        estimate=estimate,
        origins=(model.origins[kind],) if kind in model.origins else (),
        notes=model.notes,
    )


def _rank_cell(corpus: str, model: Contender, ranked: list[Contender], pairs: Differences) -> Cell:
    if not model.gaps:
        cell = _cell(corpus, model, "rank", Estimate(value=None), "probe")
        return replace(cell, notes=(NOT_RANKED,))
    return replace(
        _cell(corpus, model, "rank", rank(model.name, pairs), "gaps"),
        measure=f"rank/{model.name}",  # every rank comes from the same stages
        covers="the ranks that the pairs' intervals allow",
        origins=tuple(other.origins["gaps"] for other in ranked if other.origins),
    )


def _score_cells(corpus: str, model: Contender) -> Iterator[Cell]:
    if tags := model.tags:
        cell = _cell(corpus, model, "tags_f1", tags.best["f1"], "probe")
        notes = model.notes + readout_notes(tags)
        yield replace(cell, best_layers=tuple(tags.best_layers), notes=notes)
    if knockout := model.knockout:
        middle = knockout.windows[len(knockout.windows) // 2]  # the largest would be chosen on test
        cell = _cell(corpus, model, "knockout", middle.excess, "knockout")
        reasons = [why_empty(knockout, "excess")] if middle.excess.value is None else []
        notes = (*model.notes, *(f"no knockout: {why}" for why in reasons))
        yield replace(cell, notes=notes + matching_doubts(knockout))
    if not (gaps := model.gaps):
        return
    measures = gaps.measures(gaps.full, gaps.best_layer) | {
        "floor_bits": gaps.bits(gaps.full.floors["ngrams_and_tokenizer"]),
        "tokenizer_f1": f1_replicates([gaps.tokens_as_words], gaps.test_set),
    }
    for column in COLUMNS.keys() & measures.keys():
        cell = _cell(corpus, model, column, Estimate.of(measures[column]), "gaps")
        if column == "bits_with_ngrams":
            notes = model.notes + _limits(gaps)
            cell = replace(cell, best_layers=(gaps.best_layer,), notes=notes, is_headline=True)
        yield cell
    cell = _cell(corpus, model, "depth", best_depth(gaps), "gaps")
    yield replace(cell, covers="the layers that are as good as the best")


def _limits(gaps: GapResult) -> tuple[str, ...]:
    unknown = gaps.tokenization.unknown_percent if gaps.tokenization else 0
    holds = {
        SOME_LAYERS: not set(range(1, gaps.depth + 1)) <= gaps.full.layers.keys(),
        MANY_UNKNOWN: unknown >= WARNING_PERCENT,
    }
    return tuple(note for note in holds if holds[note])


def _floor_cells(corpus: str, ranked: list[Contender]) -> Iterator[Cell]:
    """N-grams alone. With several training samples, each model has only its own floor."""
    samples = {model.gaps.train_set for model in ranked if model.gaps}
    if len(samples) == 1 and (gaps := ranked[0].gaps):
        floor = replace(ranked[0], name="ngrams", label="n-grams alone", notes=())
        scores = gaps.full.floors["ngrams"]
        measures = {"bits_with_ngrams": gaps.bits(scores), "f1_with_ngrams": gaps.f1(scores)}
        for column, replicates in measures.items():
            cell = _cell(corpus, floor, column, Estimate.of(replicates), "gaps")
            yield replace(cell, measure=f"leaderboard/ngrams/{column}", model="")


def _pair_cells(corpus: str, ranked: list[Contender], pairs: Differences) -> Iterator[Cell]:
    named = {model.name: model for model in ranked}
    for (first, second), estimate in pairs.items():
        notes = () if estimate.sign else (OTHER_SAMPLE if estimate.low is None else NO_CHANGE,)
        yield Cell(
            table="pairs",
            part=corpus,
            row=first,
            column=second,
            row_label=named[first].label,
            column_label=named[second].label,
            measure=f"pairs/{first}/{second}",
            unit=Unit.CHANGE_IN_BITS,
            model=first,
            corpus=corpus,
            estimate=estimate,
            covers="the test sentences, for all pairs at once",
            origins=tuple(model.origins["gaps"] for model in ranked if model.origins),
            notes=(*dict.fromkeys(named[first].notes + named[second].notes), *notes),
        )
