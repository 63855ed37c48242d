"""Which model knows words best?"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from math import inf
from typing import Any

from wordprobe.jobs import Origin
from wordprobe.measures.steering.view import steering_doubts, verdict
from wordprobe.models.settings import Tokenization
from wordprobe.report.caveats import corpus_doubts, doubts_in, feeding_doubts, with_doubts
from wordprobe.report.exhibits import Finding, Picture, Table, Term, View
from wordprobe.report.figures import Drawing, Figure, panels, pen_of
from wordprobe.report.quoting import number
from wordprobe.report.shared import (
    DECODER,
    DECODER_SEES_ONE,
    DECODER_SEES_TWO,
    MEASURE_TERMS,
    RIVALS,
    column_cells,
    gap_doubts,
    readout_notes,
    shortfall,
    unseen_by_decoder,
)
from wordprobe.report.study import NO_CHANGE, Cell, CellIndex, Difference, Study, grouped
from wordprobe.scores.intervals import EMPTY, Estimate
from wordprobe.scores.paired import Differences, best_depth, bits_with_ngrams, differences, rank
from wordprobe.scores.results import GapResult, ProbeResult
from wordprobe.scores.scores import Scores, Unit
from wordprobe.scores.words import f1_replicates

COLUMNS = {
    "rank": Unit.COUNT,
    "bits_with_ngrams": Unit.BITS_PER_GAP,
    "floor_bits": Unit.BITS_PER_GAP,
    "bits_beyond_ngrams": Unit.CHANGE_IN_BITS,
    "bits_beyond_embeddings": Unit.CHANGE_IN_BITS,
    "f1_with_ngrams": Unit.PERCENT,
    "f1": Unit.PERCENT,
    "tags_f1": Unit.PERCENT,
    "tokenizer_f1": Unit.PERCENT,
    "depth": Unit.RATIO,
    "steering": Unit.VERDICT,
}
NO_GAIN = "no rank, as its hidden states add nothing detectable to {}"
NGRAMS = "n-grams alone"
NOT_RANKED = "no rank, as it has no boundary probe"
OTHER_SAMPLE = "the probes had different training samples, so the pair has no interval"
UNEARNED = "not compared, as the model with fewer bits has no rank"
SOME_LAYERS = "not all layers were probed"
INCHES_PER_LETTER = 0.075
CAPTION = (
    "Lower is better. Bars are 95% intervals of single scores, and may overlap where the paired "
    "difference is clear."
)
METHOD = (
    "Every model reads the same sentences. At each position between two characters, the boundary "
    "probe predicts whether a word ends there, from the model's hidden states and an n-gram "
    "baseline. Models are ranked by its cross-entropy in bits, so lower is better. A tokenizer "
    "with long tokens gives some boundaries away, and that counts for its model."
)
RULE = (
    "Models are ranked by the boundary probe's bits with n-grams, at the layer that is best on "
    "dev. One is ahead of another if their paired interval excludes zero; the intervals hold for "
    "all pairs at once, at 95%. A model has no rank if its hidden states add nothing to the "
    "baseline or to its layer 0, if it cannot read the text, or if the text can bear no verdict."
)


@dataclass(frozen=True)
class Contender:
    name: str  # in cells' ids
    label: str
    gaps: GapResult | None
    tags: ProbeResult | None
    steering: Scores | None = None
    origins: Mapping[str, Origin] = field(default_factory=dict)  # by kind; none outside a study
    notes: tuple[str, ...] = ()
    columns: Sequence[Cell] = ()  # of further measures

    @property
    def test_set(self) -> str:
        result = self.gaps or self.tags
        return result.test_set if result else ""

    @cached_property
    def why_unranked(self) -> tuple[str, ...]:
        if not self.gaps:
            return (NOT_RANKED,)
        of_text = doubts_in(self.notes)
        if doubts := of_text + feeding_doubts(self.tokenization) + gap_doubts(self.gaps):
            return doubts
        failed = shortfall(self.gaps)
        return (NO_GAIN.format(failed.rival),) if failed else ()

    @property
    def tokenization(self) -> Tokenization | None:
        result = self.gaps or self.tags
        return result.tokenization if result else None


def contenders(study: Study, corpus: str) -> Iterator[Contender]:
    for model in study.params.ranked_models():
        kinds = ("gaps", "probe", "steering")
        gaps, tags, steering = origins = [Origin(k, model=model, corpus=corpus) for k in kinds]
        yield Contender(
            name=model,
            label=study.params.display_name(model),
            gaps=study.result(gaps, GapResult) if study.has(gaps) else None,
            tags=study.result(tags, ProbeResult) if study.has(tags) else None,
            steering=study.result(steering, Scores) if study.has(steering) else None,
            origins={origin.kind: origin for origin in origins if study.has(origin)},
            notes=study.caveats(model) + corpus_doubts(study, corpus),
            columns=list(column_cells(study, model, corpus)),
        )


def make_cells(study: Study) -> Iterator[Cell]:
    if len(study.params.ranked_models()) > 1 and "gaps" not in study.params.skip:
        for corpus in (origin.corpus for origin in study.origins("corpus")):
            yield from with_doubts(study, board_cells(corpus, list(contenders(study, corpus))))


def in_order(models: Sequence[Contender]) -> list[Contender]:
    """The best first, and those without a rank last."""
    return sorted(
        models, key=lambda m: (bool(m.why_unranked), bits_with_ngrams(m.gaps)[0] if m.gaps else inf)
    )


def board_cells(corpus: str, models: Sequence[Contender]) -> Iterator[Cell]:
    """`models` share their test sentences."""
    probed = [model for model in models if model.gaps]
    pairs = differences({model.name: model.gaps for model in models if model.gaps})
    unranked = {model.name for model in models if model.why_unranked}
    among_ranked = {pair: found for pair, found in pairs.items() if not unranked & set(pair)}
    covers = "the test sentences"
    if all(model.gaps.dev_set for model in models if model.gaps):
        covers += " and the choice of layer"
    for model in in_order(models):
        place = EMPTY if model.why_unranked else rank(model.name, among_ranked)
        cell = replace(
            _cell(corpus, model, "rank", place, "probe"),
            measure=f"rank/{model.name}",  # every rank comes from the same stages
            covers=f"the ranks that the pairs' intervals allow, which cover {covers}",
            origins=tuple(other.origins["gaps"] for other in probed if other.origins),
            notes=tuple(dict.fromkeys(model.notes + model.why_unranked)),
        )
        cells = [cell, *_score_cells(corpus, model)]
        yield from sorted(cells, key=lambda cell: list(COLUMNS).index(cell.column))
        for own in model.columns:
            own = replace(own, table="leaderboard", measure=f"leaderboard/{own.column}")
            yield replace(own, part=corpus, row=model.name, row_label=model.label)
    yield from _floor_cells(corpus, probed)
    for cell in _pair_cells(corpus, probed, pairs):
        yield replace(cell, covers=f"{covers}, for all pairs at once")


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


def _score_cells(corpus: str, model: Contender) -> Iterator[Cell]:
    if tags := model.tags:
        cell = _cell(corpus, model, "tags_f1", tags.best["f1"], "probe")
        notes = model.notes + readout_notes(tags)
        yield replace(cell, best_layers=tuple(tags.best_layers), notes=notes)
    if steering := model.steering:
        doubts, said = steering_doubts(steering), verdict(steering, model.notes)
        cell = _cell(
            corpus,
            model,
            "steering",
            Estimate(value=None if said == "no verdict" else int(said == "yes")),
            "steering",
        )
        yield replace(cell, notes=model.notes + tuple(f"steering: {doubt}" for doubt in doubts))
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
    is_whole = set(range(1, gaps.depth + 1)) <= gaps.full.layers.keys()
    limits = [unseen_by_decoder(gaps)] if gaps.causal else []
    if not is_whole:
        limits.append(SOME_LAYERS)
    return (*limits, *feeding_doubts(gaps.tokenization))


def _floor_cells(corpus: str, ranked: list[Contender]) -> Iterator[Cell]:
    """N-grams alone. With several training samples, each model has only its own floor."""
    samples = {model.gaps.train_set for model in ranked if model.gaps}
    if len(samples) == 1 and (gaps := ranked[0].gaps):
        floor = replace(ranked[0], name="ngrams", label=NGRAMS, notes=())
        scores = gaps.full.floors["ngrams"]
        measures = {"bits_with_ngrams": gaps.bits(scores), "f1_with_ngrams": gaps.f1(scores)}
        for column, replicates in measures.items():
            cell = _cell(corpus, floor, column, Estimate.of(replicates), "gaps")
            yield replace(cell, measure=f"leaderboard/ngrams/{column}", model="")


def _pair_cells(corpus: str, ranked: list[Contender], pairs: Differences) -> Iterator[Cell]:
    named = {model.name: model for model in ranked}
    for (first, second), estimate in pairs.items():
        notes = () if estimate.sign else (OTHER_SAMPLE if estimate.low is None else NO_CHANGE,)
        if estimate.value and named[first if estimate.value < 0 else second].why_unranked:
            estimate, notes = EMPTY, (UNEARNED,)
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
            origins=tuple(model.origins["gaps"] for model in ranked if model.origins),
            notes=(*dict.fromkeys(named[first].notes + named[second].notes), *notes),
        )


def make_pictures(study: Study, cells: list[Cell]) -> Iterator[Picture]:
    bits = (cell for cell in cells if cell.measure == "leaderboard/bits_with_ngrams")
    for corpus, shown in grouped(bits, lambda cell: cell.corpus).items():
        origins = {c.row_label: Origin("gaps", model=c.model, corpus=corpus) for c in shown}
        results = {label: study.result(origin, GapResult) for label, origin in origins.items()}
        pens = {cell.row_label: pen_of(study, cell.model) for cell in shown}
        notes = dict.fromkeys(f" {c.row_label}: {note}." for c in shown for note in c.notes)
        footnote = study.label(shown), "".join(notes).strip()
        yield board_picture(corpus, study.corpus_name(corpus), results, pens, footnote)


def board_picture(
    corpus: str,
    label: str,
    results: dict[str, GapResult],
    pens: dict[str, tuple[str, str]],
    footnote: tuple[str, str],
) -> Picture:
    """Of the models by their names, in their order."""
    drawing = Drawing(partial(_draw, results, pens), *footnote)
    name, title = f"leaderboard_{corpus}", f"The leaderboard: {label}"
    return drawing.as_picture(name, title, CAPTION, corpus=corpus)


def _draw(results: dict[str, GapResult], pens: dict[str, tuple[str, str]], figure: Figure) -> None:
    left = min(0.03 + INCHES_PER_LETTER * max(map(len, results)) / 10, 0.45)
    best, by_depth = panels(figure, max(3.8, 2.2 + 0.3 * len(results)), 2, left=left)
    for place, (name, result) in enumerate(results.items()):
        line, colour = pens[name]
        _draw_best(best, place, result, line[0], colour)
        layers = list(result.full.layers)
        bits = [bits_with_ngrams(result, layer)[0] for layer in layers]
        depths = [layer / result.depth for layer in layers]
        by_depth.plot(depths, bits, line, ms=3, lw=1.3, color=colour, label=name)
    best.set_yticks(range(len(results)), list(results))
    best.set(title="At the best layer", xlabel="bits per boundary position, with n-grams")
    best.set_ylim(len(results) + 0.1, -0.6)
    best.legend(handles=best.lines[1:2], loc="lower right", frameon=False, fontsize=8)
    by_depth.set(
        title="By depth", xlabel="layer / depth", ylabel="bits per boundary position, with n-grams"
    )


def _draw_best(axes: Any, place: int, result: GapResult, marker: str, colour: str) -> None:
    found = Estimate.of(bits_with_ngrams(result))
    floor = result.bits(result.full.floors["ngrams_and_tokenizer"])[0]
    axes.plot([found.value, floor], [place, place], ":", lw=0.8, color="0.6")
    axes.plot(floor, place, "|", ms=9, color="0.3", label="without hidden states")
    axes.plot([found.low, found.high], [place, place], lw=2, color=colour)
    axes.plot(found.value, place, marker, color=colour)


def _winner(corpus: str, ranks: list[Cell], board: list[Cell]) -> str:
    ranked = [cell for cell in ranks if cell.estimate.value]
    unranked = grouped((cell for cell in ranks if cell not in ranked), _why)
    rest = "".join(
        f" {own[0].row_label} has no rank, as {why}."
        if len(own) == 1
        else f" {' and '.join(cell.row_label for cell in own)} have no rank: for each, {why}."
        for why, own in unranked.items()
    )
    leaders = [cell for cell in ranked if cell.estimate.low == 1]
    if not ranked:
        return f"No verdict on {corpus}.{rest}"
    if len(leaders) > 1:
        return f"On {corpus}, it could be any of {', '.join(c.row_label for c in leaders)}.{rest}"
    if len(ranked) == 1:
        return f"On {corpus}, only {ranked[0].row_label} has a rank.{rest}"
    first, second = ranked[:2]
    cells = {(cell.row, cell.column): cell for cell in board}
    ours, theirs = (cells[model.row, "bits_with_ngrams"] for model in (first, second))
    lead, without = (
        (cells[second.row, c].estimate.value or 0) - (cells[first.row, c].estimate.value or 0)
        for c in ("bits_with_ngrams", "floor_bits")
    )
    share = "None of its lead comes from its tokenizer."
    if without >= lead:
        share = "Its whole lead comes from its tokenizer."
    elif round(without, 3) > 0:
        share = f"About {without / lead:.0%} of its lead comes from its tokenizer."
    return (
        f"On {corpus}, {first.row_label}. Its probe needs {number(ours, ' bits')} per boundary "
        f"position, and that of {second.row_label} needs {number(theirs)}. {share}{rest}"
    )


def _why(rank: Cell) -> str:
    """Why a model has no rank. That is the last of its notes."""
    return rank.notes[-1].removeprefix("no rank, as ")


def _findings(study: Study, cells: list[Cell]) -> Iterator[Finding]:
    board = [cell for cell in cells if cell.table == "leaderboard"]
    sentences, evidence = [], dict[str, Cell]()
    for corpus in dict.fromkeys(cell.corpus for cell in board):
        ranks = [cell for cell in board if (cell.corpus, cell.column) == (corpus, "rank")]
        sentences.append(
            _winner(study.corpus_name(corpus), ranks, [c for c in board if c.corpus == corpus])
        )
        ranked = {cell.row for cell in ranks if cell.estimate.value}
        pairs = (c for c in cells if (c.table, c.corpus) == ("pairs", corpus))
        tied = [c for c in pairs if NO_CHANGE in c.notes and {c.row, c.column} <= ranked]
        if tied:
            named = "; ".join(f"{cell.row_label} and {cell.column_label}" for cell in tied)
            sentences.append(f"Tied, with no detectable difference: {named}.")
        evidence |= {
            f"{study.corpus_name(corpus)}: {cell.row_label}, bits": cell
            for cell in board
            if (cell.corpus, cell.measure) == (corpus, "leaderboard/bits_with_ngrams")
        }
    if board:
        yield Finding(
            "Which model knows words best?",
            " ".join(sentences),
            RULE,
            evidence,
            method=METHOD,
            picture=f"leaderboard_{board[0].corpus}",
            table=f"leaderboard_{board[0].corpus}",
            is_of_base=False,
        )


def _bits_saved(index: CellIndex, cell: Cell) -> Difference | None:
    is_saved = cell.column == "bits_beyond_ngrams"
    return index.in_row(cell, "floor_bits", "bits_with_ngrams") if is_saved else None


def _pair(index: CellIndex, cell: Cell) -> Difference:
    rows = (f"{cell.part}/{model}" for model in (cell.row, cell.column))
    first, second = (index.at("leaderboard", row, "bits_with_ngrams") for row in rows)
    return Difference([first], [second])


LEADERBOARD = View(
    cells=make_cells,
    tables=(
        Table(
            "leaderboard",
            "Leaderboard",
            "model",
            "Models are ranked by the boundary probe's cross-entropy, given n-grams, the tokens "
            "and the hidden states of the best layer on dev.",
            MEASURE_TERMS
            | {
                "bits_with_ngrams": Term(
                    "bits with n-grams", "per boundary position; lower is better"
                ),
                "tags_f1": Term(
                    "tag probe's F1", "word F1 of the paper's probe, on single characters"
                ),
                "tokenizer_f1": Term("tokenizer F1", "word F1 if each token is taken for a word"),
                "depth": Term("best depth", "that layer over the number of layers"),
                "steering": Term(
                    "steering", "Yes if word boundaries are shown to affect its predictions"
                ),
            },
            derivation=_bits_saved,
        ),
        Table(
            "pairs",
            "Differences between models",
            "model",
            "The row's bits with n-grams minus the column's. Below zero, the row is better.",
            derivation=_pair,
        ),
    ),
    marks=dict.fromkeys([DECODER_SEES_ONE, DECODER_SEES_TWO], "*")
    | dict.fromkeys([*map(NO_GAIN.format, RIVALS), UNEARNED], "°")
    | {DECODER: "†", SOME_LAYERS: "!", OTHER_SAMPLE: "~"},
    pictures=make_pictures,
    findings=_findings,
)
