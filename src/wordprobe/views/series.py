"""When does a model learn words? The checkpoints of some trainings, on one axis of steps."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import combinations, product, takewhile
from typing import Any

from wordprobe.jobs import Origin
from wordprobe.keys import Params
from wordprobe.report.caveats import is_doubted, with_doubts
from wordprobe.report.exhibits import Finding, Picture, Table, Term, View
from wordprobe.report.figures import PENS, Drawing, Figure, draw_curve, footnote
from wordprobe.report.quoting import link
from wordprobe.report.shared import (
    MEASURE_TERMS,
    NEGLIGIBLE_BITS,
    column_cells,
    gap_doubts,
    no_verdict,
    stage_cell,
    unit_of,
    vectors_add,
)
from wordprobe.report.study import NO_CHANGE, Cell, Study, grouped
from wordprobe.scores.intervals import Estimate
from wordprobe.scores.paired import parts_of_difference
from wordprobe.scores.results import GapResult
from wordprobe.scores.scores import Unit

COLUMNS = (
    *("bits_beyond_ngrams", "bits_beyond_embeddings", "bits_with_ngrams", "floor_bits"),
    *("f1_with_ngrams", "f1"),
)
TERMS = MEASURE_TERMS | {"verdict": Term("knows words", "Yes by the rule of the boundary probe")}
UNLIKE_FIRST = "it has other tokens or another depth than the first step, so is another model"
NOT_KEPT = "the last checkpoint is not shown to know words"
UNEARNED = "the checkpoint that this favours is not shown to know words"
PANELS = {
    "bits_beyond_ngrams": "bits that hidden states save\n(higher is better)",
    "bits_with_ngrams": "bits needed in all\n(lower is better)",
}
CAPTION = (
    "First row: what the hidden states add to n-grams and the tokenizer. Second row: all the "
    "bits that the probe needs, and dotted, those that it needs without hidden states. A filled "
    "point there is a checkpoint that knows words. Each is read at its best layer on dev, and "
    "bands are 95% intervals."
)
METHOD = (
    "Each checkpoint gets its own boundary probe, on the same sentences. A tokenizer with long "
    "tokens gives many boundaries away before any training, so compare trainings by what their "
    "hidden states add."
)
RULE = (
    "A checkpoint knows words if its hidden states beat the n-grams, its tokenizer and its own "
    "layer 0. The answer is the first step from which every later checkpoint does so too, since "
    "one among many can pass by chance."
)
WIDE_RANGE = 100  # steps that span more than this factor get a logarithmic axis
PANEL_INCHES = 2.7


def make_cells(study: Study) -> Iterator[Cell]:
    series = study.params.series()
    for corpus in study.params.corpora:
        curves = {
            name: {step: Origin("gaps", model=model, corpus=corpus) for step, model in at.items()}
            for name, at in series.items()
        }
        for name, curve in curves.items():
            cells = list(with_doubts(study, _curve_cells(study, name, curve)))
            cells = [_judged(cell) if cell.column == "verdict" else cell for cell in cells]
            yield from cells
            if all(map(study.has, curve.values())):
                yield _onset_cell(study, name, [c for c in cells if c.column == "verdict"])
        for first, second in combinations(curves, 2):
            for step in (step for step in curves[first] if step in curves[second]):
                pair = {name: curves[name][step] for name in (first, second)}
                if all(map(study.has, pair.values())):
                    yield from _pair_cells(study, step, pair)


def _curve_cells(study: Study, name: str, curve: dict[int, Origin]) -> Iterator[Cell]:
    first = next(iter(curve.values()))
    for step, origin in curve.items():
        if not study.has(origin):
            continue
        result = study.result(origin, GapResult)
        start = study.result(first, GapResult) if study.has(first) else result
        is_alike = (result.depth, result.tokenization) == (start.depth, start.tokenization)
        blank = replace(
            stage_cell(origin, "series", f"{name}/{origin.corpus}/{step}", "", ""),
            row_label=f"{_curve_name(study, name, origin.corpus)}, step {step}",
            size=step,
            origins=(origin,) if is_alike else (origin, first),
            notes=study.caveats(origin.model) + (() if is_alike else (UNLIKE_FIRST,)),
        )
        measures = result.measures(result.full, result.best_layer)
        measures["floor_bits"] = result.bits(result.full.floors["ngrams_and_tokenizer"])
        for column in filter(measures.__contains__, COLUMNS):
            yield replace(
                blank,
                column=column,
                measure=f"series/{column}",
                unit=unit_of(column),
                estimate=Estimate.of(measures[column]),
                best_layers=() if column == "floor_bits" else (result.best_layer,),
            )
        yield replace(
            blank,
            column="verdict",
            measure="series/verdict",
            unit=Unit.VERDICT,
            estimate=Estimate(value=int(vectors_add(result))),
            notes=blank.notes + gap_doubts(result),
        )
        for own in column_cells(study, origin.model, origin.corpus):
            own = replace(own, table="series", measure=f"series/{own.column}", size=step)
            yield replace(own, part="", row=blank.row, row_label=blank.row_label)


def _judged(verdict: Cell) -> Cell:
    return replace(verdict, estimate=Estimate(value=None)) if is_doubted(verdict) else verdict


def _curve_name(study: Study, name: str, corpus: str) -> str:
    on = f" on {study.corpus_name(corpus)}" if len(study.params.corpora) > 1 else ""
    return study.params.series_name(name) + on


def _onset_cell(study: Study, name: str, verdicts: list[Cell]) -> Cell:
    """The first step from which every verdict is Yes."""
    kept = list(takewhile(lambda cell: cell.estimate.value, reversed(verdicts)))
    last = verdicts[-1]
    notes = tuple(dict.fromkeys(note for cell in verdicts for note in cell.notes))
    return Cell(
        table="onset",
        row=name,
        column=last.corpus,
        row_label=study.params.series_name(name),
        measure="onset",
        unit=Unit.COUNT,
        model=last.model,
        corpus=last.corpus,
        estimate=Estimate(value=kept[-1].size if kept else None),
        origins=tuple(dict.fromkeys(origin for cell in verdicts for origin in cell.origins)),
        notes=notes if kept or is_doubted(last) else (*notes, NOT_KEPT),
        is_headline=True,
    )


def _pair_cells(study: Study, step: int, pair: dict[str, Origin]) -> Iterator[Cell]:
    origins, names = tuple(pair.values()), map(study.params.series_name, pair)
    first, second = (study.result(origin, GapResult) for origin in origins)
    corpus = origins[0].corpus
    on = f" on {study.corpus_name(corpus)}" if len(study.params.corpora) > 1 else ""
    blank = replace(
        stage_cell(origins[0], "seriespairs", f"{'/'.join(pair)}/{corpus}/{step}", "", ""),
        row_label=f"{' minus '.join(names)}{on}, step {step}",
        unit=Unit.CHANGE_IN_BITS,
        size=step,
        origins=origins,
    )
    for column, found in parts_of_difference(first, second).items():
        cell = replace(blank, column=column, measure=f"seriespairs/{column}", estimate=found)
        is_clear = found.sign and abs(found.value or 0) > NEGLIGIBLE_BITS
        notes: tuple[str, ...] = () if is_clear else (NO_CHANGE,)
        if column != "floor_bits":
            is_first_ahead = found.sign == (1 if column == "bits_beyond_ngrams" else -1)
            if is_clear and not vectors_add(first if is_first_ahead else second):
                notes = (UNEARNED,)
            cell = replace(cell, covers="the test sentences and the choice of layer, at one step")
        for origin in origins:  # either model's tokenizer may fail to read the text
            (cell,) = with_doubts(study, [replace(cell, model=origin.model, notes=notes)])
            notes = cell.notes
        yield replace(cell, model=origins[0].model)


def series_rows(study: Study, cells: list[Cell]) -> Iterator[dict[str, Any]]:
    """A row for each checkpoint and corpus, under the user's names."""
    params, own = study.params, (cell for cell in cells if cell.table == "series")
    for found in grouped(own, lambda cell: cell.full_row).values():
        by_column, first = {cell.column: cell for cell in found}, found[0]
        row: dict[str, Any] = {
            "series": params.series_name(_series_of(params, first)),
            "step": first.size,
            "corpus": study.corpus_name(first.corpus),
        }
        verdict = by_column.pop("verdict")
        for column, cell in by_column.items():
            prefix = "" if cell is first else f"{column}_"
            value, low, high = (number for _, number in cell.estimate)
            row |= {column: value, f"{prefix}low": low, f"{prefix}high": high}
        said = (
            "no verdict"
            if is_doubted(verdict)
            else "yes"
            if verdict.estimate.value
            else "not shown"
        )
        notes = dict.fromkeys(note for cell in found for note in cell.notes)
        yield row | {"layer": first.best_layers[0], "verdict": said, "note": "; ".join(notes)}


def _series_of(params: Params, cell: Cell) -> str:
    return str(params.further_models[cell.model].series)


def make_pictures(study: Study, cells: list[Cell]) -> Iterator[Picture]:
    if shown := [cell for cell in cells if cell.table == "series"]:
        on_curves = {cell.model for cell in shown}
        finished = [
            c
            for c in cells
            if c.table == "gapbest" or (c.table == "leaderboard" and c.column_label)
        ]
        finished = [
            c for c in finished if c.model not in on_curves and c.estimate.value is not None
        ]
        finished = [cell for cell in finished if cell.model in study.params.ranked_models()]
        probed = [cell for cell in shown if not cell.column_label]
        drawing = Drawing(partial(_draw, study, shown, finished), *footnote(study, probed))
        yield drawing.as_picture("series", "Word knowledge along the training", CAPTION)


def _draw(study: Study, cells: list[Cell], finished: list[Cell], figure: Figure) -> None:
    params, corpora = study.params, list(dict.fromkeys(cell.corpus for cell in cells))
    further = (c for c in cells if c.column_label and c.estimate.value is not None)
    rows = PANELS | {cell.column: f"{cell.column_label}\n({cell.unit.value})" for cell in further}
    figure.set_size_inches(max(10, 3.2 * len(corpora) + 2), PANEL_INCHES * len(rows) + 1)
    spacing = {"left": 0.09, "right": 1 - 2.1 / figure.get_figwidth(), "top": 0.95, "hspace": 0.12}
    grid = figure.subplots(
        len(rows), len(corpora), sharex=True, squeeze=False, gridspec_kw=spacing | {"wspace": 0.2}
    )
    subjects = [*params.series(), *dict.fromkeys(f"model {cell.model}" for cell in finished)]
    colours = {name: PENS[1 + number % 10][1] for number, name in enumerate(subjects)}
    for (row, column), (place, corpus) in product(enumerate(rows), enumerate(corpora)):
        axes, own = grid[row, place], (cell for cell in cells if cell.corpus == corpus)
        for name, curve in grouped(own, partial(_series_of, params)).items():
            _draw_series(axes, curve, column, params.series_name(name), colours[name])
        for cell in (c for c in finished if (c.corpus, c.column) == (corpus, column)):
            label, colour = f"{study.name(cell.model)}, finished", colours[f"model {cell.model}"]
            axes.axhline(cell.estimate.value, ls="--", lw=1, color=colour, label=label)
        if column != "bits_with_ngrams":
            axes.axhline(0, color="0.6", lw=0.8)
        axes.set_ylabel("" if place else rows[column])
        grid[0, place].set_title(study.corpus_name(corpus))
        grid[-1, place].set_xlabel("training step")
    _mark_steps(grid[-1, 0], sorted({cell.size or 0 for cell in cells}))
    grid[1, -1].legend(loc="center left", bbox_to_anchor=(1.03, 1), frameon=False, fontsize=8)


def _draw_series(axes: Any, cells: list[Cell], column: str, label: str, colour: str) -> None:
    by_column = grouped(cells, lambda cell: cell.column)
    curve = by_column.get(column, [])
    draw_curve(axes, curve, label, colour)
    if column not in PANELS:  # then its own measure judges it
        return
    axes.lines[-1].set(markerfacecolor="white", markersize=5)
    knowing = {cell.size for cell in by_column.get("verdict", []) if cell.estimate.value}
    points = [(cell.size, cell.estimate.value) for cell in curve if cell.size in knowing]
    if points:
        axes.scatter(*zip(*points, strict=True), s=20, color=colour, zorder=3)
    if column == "bits_with_ngrams" and (floor := by_column.get("floor_bits")):
        steps, bits = [cell.size for cell in floor], [cell.estimate.value for cell in floor]
        axes.plot(steps, bits, ":", color=colour, label=f"{label}, no hidden states")


def _mark_steps(axes: Any, steps: list[int]) -> None:
    first = min(filter(None, steps), default=1)
    if steps[-1] > WIDE_RANGE * first:
        axes.set_xscale("symlog", linthresh=first)
        axes.set_xlim(left=0.8 * steps[0])
    else:
        axes.locator_params(axis="x", nbins=5, integer=True, steps=[1, 2, 5, 10])


def make_findings(study: Study, cells: list[Cell]) -> Iterator[Finding]:
    if not (onsets := [cell for cell in cells if cell.table == "onset"]):
        return
    is_matched = any(cell.table == "seriespairs" for cell in cells)
    unmatched = ("the trainings have no step in common, so they have no paired differences",)
    yield Finding(
        "From which step does it know words?",
        " ".join(_answer(study, cell, cells) for cell in onsets),
        RULE,
        {_curve_name(study, cell.row, cell.corpus): cell for cell in onsets},
        caveats=() if is_matched or len(study.params.series()) == 1 else unmatched,
        method=METHOD,
        picture="series",
        table="seriespairs" if is_matched else "",
        is_of_base=False,
    )


def _answer(study: Study, onset: Cell, cells: list[Cell]) -> str:
    verdicts = [c for c in cells if c.measure == "series/verdict" and c.origins[0] in onset.origins]
    name, step = _curve_name(study, onset.row, onset.corpus), onset.estimate.value
    lapsed = [
        c.size for c in verdicts if c.estimate.value and (step is None or (c.size or 0) < step)
    ]
    quoted = link(onset, f"{step or 0:,.0f}")
    if step is None and is_doubted(verdicts[-1]):
        return f"{name}: {no_verdict(verdicts[-1])}"
    if step is None:
        answer = f"not shown by its last step, {verdicts[-1].size:,}"
    elif step == verdicts[0].size:
        answer = f"already at its first checkpoint, step {quoted}"
    elif step == verdicts[-1].size:
        answer = f"at its last checkpoint, step {quoted}"
    else:
        answer = f"from step {quoted} on"
    earlier = f" It first passed at step {lapsed[0]:,}, but did not keep that." if lapsed else ""
    return f"{name}: {answer}.{earlier}"


SERIES = View(
    cells=make_cells,
    tables=(
        Table(
            "onset",
            "The step from which a training knows words",
            "training",
            "From this step on, every checkpoint's hidden states beat the n-gram baseline, the "
            "tokenizer and layer 0.",
        ),
        Table(
            "seriespairs",
            "Differences between trainings, at equal steps",
            "trainings",
            "Paired differences in bits per boundary position. The difference in all is the "
            "tokenizer's part, minus the difference in what the hidden states save.",
            TERMS,
        ),
        Table(
            "series",
            "Along the training",
            "checkpoint",
            "The boundary probe of each checkpoint, at its best layer on dev.",
            TERMS,
        ),
    ),
    marks={UNLIKE_FIRST: "¶", UNEARNED: "°", NOT_KEPT: "°"},
    pictures=make_pictures,
    findings=make_findings,
)
