"""What do the vectors add to n-grams, for any model and at any budget?"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from statistics import mean, stdev
from typing import Any

import numpy as np

from wordprobe.jobs import Origin
from wordprobe.keys import BASE
from wordprobe.report.caveats import is_doubted, overlap_caveats, with_doubts
from wordprobe.report.exhibits import Finding, Table, Term, View
from wordprobe.report.figures import (
    Chart,
    Figure,
    colour_of,
    draw_curve,
    panels,
    picture_name,
    whole_ticks,
)
from wordprobe.report.quoting import link, number
from wordprobe.report.shared import (
    BITS,
    MEASURE_TERMS,
    NEGLIGIBLE_BITS,
    RIVALS,
    Shortfall,
    answer_by_corpus,
    gap_doubts,
    on_each,
    part_cell,
    shortfall,
    unit_of,
    vectors_add,
)
from wordprobe.report.study import Budget, Cell, CellIndex, Difference, Study, in_column
from wordprobe.scores.intervals import Estimate, over_runs
from wordprobe.scores.results import GapResult, Sample
from wordprobe.scores.scores import Unit
from wordprobe.storage import Floats, Frame, frame

RANGES = {Unit.PERCENT: (0, 100), Unit.BITS_PER_GAP: (0, np.inf)}
ON_CURVE = ("f1", "f1_with_ngrams", "bits_beyond_ngrams", "bits")
NEVER_MATCHED = "n-grams fall short of the probe on the most text that they were given"
MATCHED_AT_ONCE = "n-grams match the probe on the least text that they were given, or on less"
GAP_PROBE = (
    "The boundary probe is a linear classifier that says, from two adjacent characters' hidden "
    "states, whether a word ends between them."
)
FLOOR_TERMS = {
    "ngrams": Term(
        "n-grams",
        "a classifier on the two characters on each side, their bigrams, and the distance from "
        "each end of the sentence",
    ),
    "tokenizer": Term(
        "token edges",
        "a classifier that knows only whether a token ends there; it is not the tokens scored as "
        "words",
    ),
    "ngrams_and_tokenizer": Term(
        "n-grams and tokenizer",
        "both together; the bits that hidden states save are counted from here",
    ),
}
LINES = {
    "f1_with_ngrams": ("boundary probe with n-grams", "o-"),
    "f1": ("boundary probe alone", "x--"),
    "ngram_f1": ("n-grams", "o-"),
}
CAPTION = (
    "Left: the bits that each layer's hidden states save over the n-gram baseline, so higher is "
    "better. Next to it: word F1 by layer. The dashed curve is the probe on the hidden states "
    "alone. Bands are 95% intervals."
)
METHOD = (
    "At each position between two characters, the boundary probe predicts whether a word ends "
    "there. It gets the prediction of the n-gram baseline, a classifier that sees two characters "
    "on each side. We train the probe once with the two adjacent characters' hidden states, and "
    "once without. The drop in cross-entropy, in bits, is what the model knows beyond the "
    "n-grams. For scale, guessing costs about 1 bit. The layer is chosen on other sentences than "
    "the test's, so it need not be the peak of the curve."
)
LIMITS = (
    "This shows that the model holds information about word boundaries. It does not show that "
    "the model uses it, or that it is more than the statistics of longer n-grams."
)
RULE = (
    "Yes if the hidden states save bits beyond what n-grams and the tokenizer give, with the "
    f"whole paired 95% interval above {NEGLIGIBLE_BITS}. Together they must also need fewer bits "
    "than n-grams alone. The layer is chosen on dev. It must beat layer 0 in the same way, "
    "because even random embeddings tell tokens and positions apart."
)


def make_cells(study: Study) -> Iterator[Cell]:
    for origin, result in study.results("gaps", GapResult).items():
        for make in (layer_cells, floor_cells, _curve, _matches):
            cells = make(origin, result)
            if make is not floor_cells:  # which owe nothing to the model's weights
                cells = (replace(c, notes=study.caveats(origin.model) + c.notes) for c in cells)
            yield from with_doubts(study, cells)


def budget(study: Study, origin: Origin) -> Budget:
    result = study.result(origin, GapResult)
    train, dev = result.full.characters, result.dev_characters
    test = sum(result.gaps) + len(result.gaps)
    text = f"{train:,} / {dev:,} / {test:,} train / dev / test characters"
    return Budget(text, train, "training characters", result.tokenization, "test")


def _cell(origin: Origin, table: str, row: object, column: str, estimate: Estimate) -> Cell:
    return replace(part_cell(origin, table, str(row), column, estimate), unit=unit_of(column))


def layer_cells(origin: Origin, result: GapResult) -> Iterator[Cell]:
    for layer in result.full.layers:
        for measure, replicates in result.measures(result.full, layer).items():
            cell = _cell(origin, "gaps", layer, measure, Estimate.of(replicates))
            yield replace(cell, measure=f"gaps/{measure}", layer=layer)
            if layer == result.best_layer:
                yield replace(
                    cell,
                    table="gapbest",
                    part="",
                    row=cell.part,
                    measure=f"gapbest/{measure}",
                    best_layers=(layer,),
                    notes=gap_doubts(result) if measure == "bits_beyond_ngrams" else (),
                    is_headline=measure in ("f1_with_ngrams", "bits_beyond_ngrams"),
                )


def floor_cells(origin: Origin, result: GapResult) -> Iterator[Cell]:
    for floor, scores in result.full.floors.items():
        if floor != "tokenizer" or not result.by_character:
            yield _cell(origin, "gapfloor", floor, "f1", Estimate.of(result.f1(scores)))
            yield _cell(origin, "gapfloor", floor, "bits", Estimate.of(result.bits(scores)))


def _points(result: GapResult) -> dict[int, list[Sample]]:
    return dict(sorted((result.curve | {result.full.characters: [result.full]}).items()))


def _curve(origin: Origin, result: GapResult) -> Iterator[Cell]:
    for size, samples in _points(result).items():
        by_sample: dict[str, list[Floats]] = defaultdict(list)
        for sample in samples:
            by_sample["ngram_f1"].append(result.f1(sample.floors["ngrams"]))
            by_sample["ngram_bits"].append(result.bits(sample.floors["ngrams"]))
            if sample.layers:
                measures = result.measures(sample, result.curve_layer)
                for measure in ON_CURVE:
                    by_sample[measure].append(measures[measure])
        covers = "the test sentences, for one training sample"
        if len(samples) > 1:
            covers = f"the test sentences and {len(samples)} training samples"
        for measure, rows in by_sample.items():
            # The spread over few samples can reach past what is possible.
            replicates = over_runs(np.array(rows))
            replicates = replicates.clip(*RANGES.get(unit_of(measure), (-np.inf, np.inf)))
            cell = _cell(origin, "curve", size, measure, Estimate.of(replicates))
            cell = replace(cell, size=size)
            yield replace(cell, covers=covers)
            if len(rows) > 1 and cell.unit == Unit.PERCENT:
                spread = Estimate(value=stdev(row[0] for row in rows))
                cell = _cell(origin, "curvespread", size, measure, spread)
                yield replace(cell, size=size, unit=Unit.POINTS)


def _matches(origin: Origin, result: GapResult) -> Iterator[Cell]:
    points = _points(result)
    ngrams = [
        (mean(s.characters for s in samples), mean(s.floors["ngrams"].f1 for s in samples))
        for samples in points.values()
    ]
    for size, samples in points.items():
        if samples[0].layers:
            f1 = mean(sample.layers[result.curve_layer].alone.f1 for sample in samples)
            characters, notes = text_to_match(ngrams, f1)
            cell = _cell(origin, "match", size, "ngram_characters", Estimate(value=characters))
            yield replace(cell, size=size, unit=Unit.COUNT, notes=notes)


def text_to_match(curve: list[tuple[float, float]], f1: float) -> tuple[float, tuple[str, ...]]:
    """Where a curve of (characters, F1) first reaches `f1`; if that lies outside it, its end."""
    if curve[0][1] >= f1:
        return round(curve[0][0]), (MATCHED_AT_ONCE,)
    for (less, below), (more, above) in pairwise(curve):
        if above >= f1:
            characters = less * (more / less) ** ((f1 - below) / (above - below))
            return float(f"{characters:.2g}"), ()  # more digits would be made up
    return round(curve[-1][0]), (NEVER_MATCHED,)


def _curve_layer(study: Study, cells: list[Cell]) -> int:
    origin = Origin("gaps", model=cells[0].model, corpus=cells[0].corpus)
    return study.result(origin, GapResult).curve_layer


def _layer_remark(study: Study, cells: list[Cell]) -> Iterator[str]:
    yield f"The probe reads layer {_curve_layer(study, cells)}."


def _bits_saved(index: CellIndex, cell: Cell) -> Difference | None:
    if cell.column == "bits_beyond_embeddings":
        embeddings = index.at("gaps", f"{cell.model}/{cell.corpus}/0", "bits_with_ngrams")
        return Difference([embeddings], [index.at(cell.table, cell.full_row, "bits_with_ngrams")])
    if cell.column != "bits_beyond_ngrams":
        return None
    floor = index.measured("gapfloor/ngrams_and_tokenizer/bits", cell.origins[0])
    return Difference([floor], [index.at(cell.table, cell.full_row, "bits_with_ngrams")])


TABLES = (
    Table(
        "gapbest",
        "The boundary probe",
        "score",
        f"{GAP_PROBE} It reads the layer that is best on dev.",
        MEASURE_TERMS,
        transposed=True,
        derivation=_bits_saved,
    ),
    Table(
        "gapfloor",
        "Baselines for the boundary probe",
        "baseline",
        "Classifiers that predict word boundaries without the model's hidden states.",
        FLOOR_TERMS | {"f1": Term("word F1"), "bits": Term("bits", BITS)},
    ),
    Table(
        "gaps",
        "The boundary probe by layer",
        "layer",
        GAP_PROBE,
        MEASURE_TERMS,
        derivation=_bits_saved,
    ),
    Table(
        "curve",
        "Learning curve",
        "training characters",
        "The boundary probe and n-grams on less or more text, as the mean over training samples.",
        MEASURE_TERMS,
        remarks=_layer_remark,
    ),
    Table(
        "match",
        "Text that n-grams need",
        "the probe's training characters",
        "How many training characters the n-gram baseline needs to reach the word F1 of the "
        "boundary probe alone. It is read off the learning curve, and so is rough.",
        {"ngram_characters": Term("characters that n-grams need")},
        remarks=_layer_remark,
    ),
    Table(
        "curvespread",
        "Spread over training samples",
        "training characters",
        "The standard deviation. Samples that overlap understate it.",
        MEASURE_TERMS,
    ),
)


def _draw(study: Study, cells: list[Cell], figure: Figure) -> None:
    has_curve, colour = len(in_column(cells, "curve", "ngram_f1")) > 1, colour_of(study, cells)
    bits, f1, *rest = panels(figure, 3.9, 2 + has_curve)
    draw_by_layer(cells, bits, f1, colour)
    if not has_curve:
        return
    (curve,) = rest
    for column, (label, line) in LINES.items():
        own = "tan" if column == "ngram_f1" else colour
        draw_curve(curve, in_column(cells, "curve", column), label, own, line)
    title = f"Learning curve, layer {_curve_layer(study, cells)}"
    curve.set(title=title, xlabel="training characters", ylabel="word F1 on test")
    _mark_sizes(curve)
    _finish_f1(curve)


def draw_by_layer(cells: list[Cell], bits: Any, f1: Any, colour: str) -> None:
    """The bits beyond n-grams on one pair of axes, and F1 with its floors on another."""
    bits.axhline(0, color="0.6", lw=0.8)
    draw_curve(bits, in_column(cells, "gaps", "bits_beyond_ngrams"), "", colour)
    for column, (label, line) in LINES.items():
        if series := in_column(cells, "gaps", column):
            draw_curve(f1, series, label, colour, line)
    for floor in in_column(cells, "gapfloor", "f1"):
        if dashes := {"ngrams": "--", "tokenizer": ":"}.get(floor.row):
            label = f"baseline: {FLOOR_TERMS[floor.row].name}"
            f1.axhline(floor.estimate.value, ls=dashes, color="tan", label=label)
    bits.set(
        title="Beyond n-grams and the tokenizer",
        xlabel="layer",
        ylabel="bits saved per boundary position",
    )
    f1.set(title="By layer", xlabel="layer", ylabel="word F1 on test")
    for axes in (bits, f1):
        whole_ticks(axes.xaxis, 7)
    _finish_f1(f1)


def _mark_sizes(axes: Any) -> None:
    """Round ticks on a log scale: the sizes themselves can lie too close to label."""
    from matplotlib.ticker import EngFormatter, LogLocator

    axes.set_xscale("log")
    least, most = axes.get_xlim()
    axes.set_xlim(min(least, most / 5), most)  # or it would fall back on ticks that crowd
    axes.xaxis.set_major_locator(LogLocator(subs=[1] if most > 30 * least else [1, 2, 5]))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.minorticks_off()


def _finish_f1(axes: Any) -> None:
    axes.legend(loc="best", frameon=False, fontsize=8)
    axes.set_ylim(max(axes.get_ylim()[0], 0), min(axes.get_ylim()[1], 100.5))


def make_findings(study: Study, cells: list[Cell]) -> Iterator[Finding]:
    results = {o.corpus: r for o, r in study.results("gaps", GapResult).items() if o.model == BASE}
    if not results:
        return
    named = {(cell.corpus, cell.measure): cell for cell in cells if cell.model == BASE}
    gains = [named[corpus, "gapbest/bits_beyond_ngrams"] for corpus in results]
    labels = {
        "gapbest/bits_beyond_ngrams": "bits that the hidden states save over the baseline",
        "gapbest/bits_beyond_embeddings": "bits that they save over layer 0",
    }
    if len(results) == 1:
        labels |= {
            "gapbest/f1_with_ngrams": "word F1 from hidden states and n-grams",
            "gapfloor/ngrams/f1": "word F1 from n-grams alone",
        }

    def explain(gain: Cell) -> str:
        own = {measure: cell for (corpus, measure), cell in named.items() if corpus == gain.corpus}
        return _explanation(results[gain.corpus], own)

    first, sound = next(iter(results.values())), [gain for gain in gains if not is_doubted(gain)]
    answer = answer_by_corpus(
        study,
        gains,
        lambda gain: vectors_add(results[gain.corpus]),
        yes="Yes. Its hidden states show where words end, beyond what n-grams and tokens show.",
        no="Not shown.",
        partly="In part: only on {}.",
    )
    answer += on_each(study, sound, explain)
    caveats = list(overlap_caveats(study, results))
    if not set(range(1, first.depth + 1)) <= first.full.layers.keys():
        caveats.append("not all layers were probed")
    yield Finding(
        "Does the model know where words end?",
        answer,
        RULE,
        {
            f"{study.corpus_name(corpus)}: {label}": named[corpus, measure]
            for corpus in results
            for measure, label in labels.items()
            if (corpus, measure) in named
        },
        caveats=tuple(caveats),
        detail=f"{on_each(study, sound, partial(_text_needed, cells))} {LIMITS}".strip(),
        method=METHOD,
        picture=picture_name(gains[0].origins[0]),
    )


def _explanation(result: GapResult, cells: dict[str, Cell]) -> str:
    """The numbers that decided. `cells` are by their measures."""
    saved, beyond = (
        number(cells[name], " bits", with_interval=True) if name in cells else ""
        for name in ("gapbest/bits_beyond_ngrams", "gapbest/bits_beyond_embeddings")
    )
    match shortfall(result):
        case Shortfall.BASELINE:
            return f"Its hidden states add nothing detectable to {RIVALS[0]}: they save {saved}."
        case Shortfall.PLAIN_NGRAMS:
            ours, plain = cells["gapbest/bits_with_ngrams"], cells["gapfloor/ngrams/bits"]
            return (
                f"With its hidden states the probe needs {number(ours, ' bits')}, and n-grams "
                f"alone need only {number(plain)}."
            )
        case Shortfall.EMBEDDINGS if not result.best_layer:
            return (
                f"Its embeddings beat the n-gram baseline by {saved}, and later layers add "
                "nothing more."
            )
        case Shortfall.EMBEDDINGS:
            return (
                f"It beats the n-gram baseline by {saved}, but later layers add nothing "
                f"detectable to its embeddings: they save {beyond}."
            )
    with_states, without = cells["gapbest/f1_with_ngrams"], cells["gapfloor/ngrams/f1"]
    before, after = cells["gapfloor/ngrams_and_tokenizer/bits"], cells["gapbest/bits_with_ngrams"]
    return (
        f"The boundary probe reaches a word F1 of {number(with_states)} with layer "
        f"{result.best_layer} and n-grams, where n-grams alone reach {number(without)}. Its "
        f"cross-entropy at each position between two characters falls from {number(before)} to "
        f"{number(after, ' bits')}, a saving of {saved}."
    )


def _text_needed(cells: list[Cell], gain: Cell) -> str:
    """From the largest size at which the n-grams' curve gives an answer."""
    matches = [c for c in cells if c.table == "match" and c.origins == gain.origins]
    cell = next((c for c in reversed(matches) if NEVER_MATCHED not in c.notes), matches[0])
    bounds = {NEVER_MATCHED: "more than", MATCHED_AT_ONCE: "at most"}
    bound = next((bounds[note] for note in cell.notes if note in bounds), "roughly")
    needed = link(cell, f"{cell.estimate.value:,.0f}")
    return (
        f"To match a probe on the hidden states alone that is trained on {cell.size:,} characters "
        f"of text, an n-gram segmenter needs {bound} {needed}, by its learning curve."
    )


def gap_table(result: GapResult) -> Frame:
    rows = []
    for layer in result.full.layers:
        found = {name: Estimate.of(r) for name, r in result.measures(result.full, layer).items()}
        beyond = found["bits_beyond_ngrams"]
        rows.append(
            {"layer": layer}
            | {name: estimate.value for name, estimate in found.items()}
            | {"low": found["f1"].low, "high": found["f1"].high}
            | {"beyond_low": beyond.low, "beyond_high": beyond.high}
            | {"best": layer == result.best_layer}
        )
    return frame(rows)


def describe_floors(result: GapResult) -> str:
    floors = {
        name: scores
        for name, scores in result.full.floors.items()
        if name != "tokenizer" or not result.by_character
    }
    listed = (f"{name} {s.f1:.2f} ({result.bits(s)[0]:.3f} bits)" for name, s in floors.items())
    return f"Baselines: {', '.join(listed)}."


VIEW = View(
    budget=budget,
    cells=make_cells,
    tables=TABLES,
    marks={NEVER_MATCHED: "+", MATCHED_AT_ONCE: "*"},
    pictures=Chart("gaps", "The boundary probe", CAPTION, ("gaps", "gapfloor", "curve"), _draw),
    findings=make_findings,
)
