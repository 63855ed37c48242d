"""The gap probe where it is hardest: where tokens and words disagree, and at ambiguous gaps."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from wordprobe.jobs import Origin
from wordprobe.keys import BASE
from wordprobe.report.caveats import doubts_in, with_doubts
from wordprobe.report.exhibits import Finding, Picture, Table, Term, View
from wordprobe.report.figures import Chart, Figure, colour_of, draw_curve, picture_name, whole_ticks
from wordprobe.report.shared import (
    NEGLIGIBLE_BITS,
    gap_doubts,
    layers_listed,
    part_cell,
    saves_bits,
    vectors_add,
)
from wordprobe.report.study import Cell, CellIndex, Difference, Study, in_column
from wordprobe.scores.intervals import Estimate, simultaneous
from wordprobe.scores.results import GapResult, GapScores
from wordprobe.scores.scores import Unit

MIN_CASES = 30
FEW_CASES = f"under {MIN_CASES} test cases of this kind, too few for an interval"
# Each column, and the row that it is counted from.
GAINS: dict[str, int | str] = {"bits_saved": "floor", "bits_beyond_embeddings": 0}  # over that row
SHOWN = ("bits", "precision", "recall", "join_precision", "join_recall")
UNITS = {"bits": Unit.BITS_PER_GAP, "gaps": Unit.COUNT} | dict.fromkeys(GAINS, Unit.CHANGE_IN_BITS)
TERMS = {
    "floor": Term("baseline", "n-grams and the tokenizer, without hidden states"),
    "bits_saved": Term(
        "bits saved", "over the baseline; the intervals hold for all layers at once"
    ),
    "bits_beyond_embeddings": Term("bits beyond layer 0", "the same against the embeddings"),
    "precision": Term("precision", "of the predicted word boundaries"),
    "recall": Term("recall", "of the predicted word boundaries"),
    "join_precision": Term("precision of joins"),
    "join_recall": Term("recall of joins"),
}
METHOD = (
    "A tokenizer splits some words, and hides the boundaries of others inside its tokens. So we "
    "score the boundary probe separately at the edges of tokens and inside them, each against "
    "the n-gram baseline."
)
RULE = (
    "Yes for a kind of position if the hidden states of the best layer save more than "
    f"{NEGLIGIBLE_BITS} bits there, over both the baseline and layer 0. The intervals hold for "
    "all layers and both kinds at once. The hidden states must also save bits overall, and the "
    f"test sentences must have {MIN_CASES} cases."
)
RIVALS = "better than n-grams and its embeddings do"
CAPTION = (
    "The boundary probe with n-grams, at the edges of tokens and inside them, where there are "
    "enough cases. Dashes are n-grams and the tokenizer without hidden states, and bands are 95% "
    "intervals."
)


class Repair(NamedTuple):
    """What it takes to mend the tokenizer at one kind of gap."""

    title: str
    deed: str
    scarce: str  # what the tokens do if there is nothing to judge
    needed: str  # the gaps that the probe must find
    scores: tuple[str, str]  # of finding them


REPAIRS = {
    "edges": Repair(
        "at token edges",
        "put split words together",
        "split too few words",
        "joins",
        ("join_precision", "join_recall"),
    ),
    "insides": Repair(
        "inside tokens",
        "recover the boundaries that lie inside tokens",
        "hide too few boundaries",
        "hidden boundaries",
        ("precision", "recall"),
    ),
}


def make_cells(study: Study) -> Iterator[Cell]:
    for origin, result in study.results("gaps", GapResult).items():
        cells = [*_repair_cells(origin, result), *_ambiguous_cells(origin, result)]
        caveats = study.caveats(origin.model)
        yield from with_doubts(study, (replace(c, notes=caveats + c.notes) for c in cells))


def _cell(
    origin: Origin, kind: str, row: int | str, column: str, found: Estimate, cases: int
) -> Cell:
    is_few = cases < MIN_CASES and column != "gaps"
    cell = part_cell(origin, kind, row, column, Estimate(value=found.value) if is_few else found)
    return replace(cell, unit=UNITS.get(column, Unit.PERCENT), notes=(FEW_CASES,) if is_few else ())


def _mistakes(result: GapResult, kind: str) -> int:
    """How many test gaps of this kind the tokenizer has wrong."""
    gaps, cuts = sum(result.kinds[kind].gaps), sum(result.kinds[kind].cuts)
    return gaps - cuts if kind == "edges" else cuts


def _repair_cells(origin: Origin, result: GapResult) -> Iterator[Cell]:
    kinds = [kind for kind in REPAIRS if kind in result.kinds and any(result.kinds[kind].gaps)]
    rows: dict[int | str, GapScores] = {"floor": result.full.floors["ngrams_and_tokenizer"]}
    rows |= {layer: scores.with_ngrams for layer, scores in result.full.layers.items()}
    found = {(k, row): result.of_kind(k, s.kinds[k]) for k in kinds for row, s in rows.items()}
    saved = {
        (kind, layer, column): found[kind, rival]["bits"] - found[kind, layer]["bits"]
        for kind, layer, (column, rival) in product(kinds, result.full.layers, GAINS.items())
        if rival in rows
    }
    joint = {place: Estimate(value=draws[0]) for place, draws in saved.items()}
    if judged := [place for place in saved if _mistakes(result, place[0]) >= MIN_CASES]:
        draws = np.array([saved[place] for place in judged])
        joint |= zip(judged, simultaneous(draws[:, np.isfinite(draws).all(0)]), strict=True)
    covers = "the test sentences, for all layers and both kinds of position at once"
    for (kind, row), scores in found.items():
        cell = partial(_cell, origin, kind, row, cases=_mistakes(result, kind))
        yield from (cell(column, Estimate.of(scores[column])) for column in SHOWN)
        for (*place, column), gain in joint.items():
            if place == [kind, row]:
                yield replace(cell(column, gain), covers=covers)


def _ambiguous_cells(origin: Origin, result: GapResult) -> Iterator[Cell]:
    if not result.lookup:
        return
    count = sum(result.kinds["ambiguous"].gaps)
    cell = partial(_cell, origin, "ambiguous", cases=count)
    yield cell("lookup", "gaps", Estimate(value=count))
    if not count:
        return
    lookup = result.of_kind("ambiguous", result.lookup)["accuracy"]
    yield cell("lookup", "accuracy", Estimate.of(lookup))
    rows: dict[int | str, GapScores] = {"ngrams": result.full.floors["ngrams"]}
    rows |= {layer: scores.with_ngrams for layer, scores in result.full.layers.items()}
    for row, scores in rows.items():
        found = result.of_kind("ambiguous", scores.kinds["ambiguous"])
        made = [cell(row, column, Estimate.of(found[column])) for column in ("accuracy", "bits")]
        lead = cell(row, "above_lookup", Estimate.of(found["accuracy"] - lookup))
        made.append(replace(lead, unit=Unit.CHANGE))
        yield from (replace(c, is_chosen=row == result.best_layer) for c in made)


def _derivation(index: CellIndex, cell: Cell) -> Difference | None:
    def at(row: str, column: str) -> list[Cell]:
        return [index.at(cell.table, f"{cell.part}/{row}", column)]

    if cell.column in GAINS:
        return Difference(at(str(GAINS[cell.column]), "bits"), at(cell.row, "bits"))
    if cell.column == "above_lookup":
        return Difference(at(cell.row, "accuracy"), at("lookup", "accuracy"))
    return None


def make_pictures(study: Study, cells: list[Cell]) -> Iterator[Picture]:
    judged = [cell for cell in cells if FEW_CASES not in cell.notes]
    return Chart("repair", "Correcting the tokenizer", CAPTION, tuple(REPAIRS), _draw)(
        study, judged
    )


def _draw(study: Study, cells: list[Cell], figure: Figure) -> None:
    kinds = [kind for kind in REPAIRS if any(cell.table == kind for cell in cells)]
    figure.set_size_inches(10, 1 + 2.6 * len(kinds))
    spacing = {"left": 0.08, "right": 0.98, "wspace": 0.3, "hspace": 0.5}
    spacing["top"] = 1 - 0.35 / figure.get_figheight()
    rows = figure.subplots(len(kinds), 3, squeeze=False, gridspec_kw=spacing)
    for kind, row in zip(kinds, rows, strict=True):
        repair = REPAIRS[kind]
        labels = {"bits": "bits per boundary position"}
        labels |= {s: f"{s.removeprefix('join_')} of {repair.needed}, %" for s in repair.scores}
        for axes, (column, label) in zip(row, labels.items(), strict=True):
            floor, *curve = in_column(cells, kind, column)
            draw_curve(axes, curve, "", colour_of(study, cells))
            if floor.estimate.value is not None:
                axes.axhline(floor.estimate.value, ls="--", color="tan")
            axes.set(title=repair.title.capitalize(), xlabel="layer", ylabel=label)
            whole_ticks(axes.xaxis, 7)


def make_findings(study: Study, cells: list[Cell]) -> Iterator[Finding]:
    answers, details, evidence = {}, [], dict[str, Cell]()
    for origin, result in study.results("gaps", GapResult).items():
        saved = [c for c in cells if (c.origins, c.column) == ((origin,), "bits_saved")]
        if origin.model != BASE or not saved:
            continue
        best = {cell.table: cell for cell in saved if cell.layer == result.best_layer}
        gains = [
            c for c in cells if c.origins == (origin,) and c.table in REPAIRS and c.column in GAINS
        ]
        for cell in (cell for cell in gains if cell.layer == result.best_layer):
            label = f"{TERMS[cell.column].name}, {REPAIRS[cell.table].title}"
            evidence[f"{study.corpus_name(origin.corpus)}: {label}"] = cell
        if doubts := doubts_in(saved[0].notes) or gap_doubts(result):
            answers[origin] = f"No verdict: {doubts[0]}."
            continue
        failing = {(cell.table, cell.layer) for cell in gains if not saves_bits(cell.estimate)}
        shown = [k for k in best if (k, result.best_layer) not in failing and vectors_add(result)]
        answers[origin] = _answer(result, shown)
        for kind in shown:
            layers = layers_listed([n for n in result.full.layers if (kind, n) not in failing])
            details.append(
                f"On {study.corpus_name(origin.corpus)}, they {REPAIRS[kind].deed} in {layers}."
            )
    if answers:
        named = (
            f"On {study.corpus_name(o.corpus)}: {text}" if len(answers) > 1 else text
            for o, text in answers.items()
        )
        yield Finding(
            "Does it correct its tokenizer's mistakes?",
            " ".join(named),
            RULE,
            evidence,
            detail=" ".join(details),
            method=METHOD,
            picture=picture_name(next(iter(answers))._replace(kind="repair")),
        )


def _answer(result: GapResult, shown: list[str]) -> str:
    judged = [kind for kind in REPAIRS if _mistakes(result, kind) >= MIN_CASES]
    scarce = " and ".join(REPAIRS[kind].scarce for kind in REPAIRS if kind not in judged)
    if not judged:
        return f"No verdict: its tokens {scarce} to judge."
    does = " and ".join(REPAIRS[kind].deed for kind in shown)
    lacks = " or ".join(REPAIRS[kind].deed for kind in judged if kind not in shown)
    if not shown:
        answer = f"Not shown. Its hidden states do not detectably {lacks} {RIVALS}."
    elif lacks:
        answer = f"In part. Its hidden states {does}, and are not shown to {lacks} {RIVALS}."
    else:
        answer = f"Yes. Its hidden states {does}."
    return f"{answer} Its tokens {scarce} to judge." if scarce else answer


HARD_GAPS = View(
    cells=make_cells,
    tables=(
        Table(
            "edges",
            "The boundary probe at token edges",
            "layer",
            "With n-grams, at the positions where a token ends. To predict no boundary there is "
            "to join a split word.",
            TERMS,
            derivation=_derivation,
        ),
        Table(
            "insides",
            "The boundary probe inside tokens",
            "layer",
            "With n-grams, at the positions inside tokens, where the tokenizer may hide a word "
            "boundary.",
            TERMS,
            derivation=_derivation,
        ),
        Table(
            "ambiguous",
            "Ambiguous positions",
            "layer",
            "The boundary probe with n-grams, between two characters that are sometimes in one "
            "word and sometimes in two. Only context can tell.",
            {
                "lookup": Term("lookup", "the commoner choice, in all text but dev and test"),
                "ngrams": Term("n-grams"),
                "gaps": Term("positions"),
                "above_lookup": Term("above the lookup"),
            },
            marks_chosen=True,
            derivation=_derivation,
        ),
    ),
    marks={FEW_CASES: "°"},
    pictures=make_pictures,
    findings=make_findings,
)
