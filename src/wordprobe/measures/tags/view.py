"""How well can words be read from each layer? Table 3 and Figure 5."""

import textwrap
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import cycle, product
from pathlib import Path
from typing import Any, NamedTuple

from wordprobe import layout
from wordprobe.jobs import Origin
from wordprobe.keys import BASE
from wordprobe.report.caveats import DOUBTS, doubts_in, facts_of_test, is_doubted, with_doubts
from wordprobe.report.exhibits import Finding, Picture, Table, Term, View
from wordprobe.report.figures import (
    Drawing,
    Figure,
    legend_beside,
    panels,
    pen_of,
    values_and_bounds,
    whole_ticks,
)
from wordprobe.report.files import as_text
from wordprobe.report.quoting import number
from wordprobe.report.shared import (
    TAG_FLOOR_TERMS,
    corpus_budget,
    f1_from_counts,
    layers_listed,
    model_and_corpus,
    no_verdict,
    on_each,
    probes_of,
    readout_notes,
    recipe_remark,
    stage_cell,
    vectors_add,
)
from wordprobe.report.shift import CONTRASTS, SHIFT_TERMS, shift, shift_picture
from wordprobe.report.study import (
    NO_CHANGE,
    Budget,
    Cell,
    CellIndex,
    Difference,
    Study,
    grouped,
    paper_value,
)
from wordprobe.scores.intervals import Estimate
from wordprobe.scores.paired import against_the_best, by_layer
from wordprobe.scores.results import GapResult, ProbeResult
from wordprobe.scores.scores import Unit
from wordprobe.scores.words import TAGS
from wordprobe.storage import Frame, as_csv, frame, number_as_text

# The measures that check a probe, each with its table and unit.
CHECKS = {
    "control_accuracy": ("selectivity", Unit.PERCENT),
    "selectivity": ("selectivity", Unit.POINTS),
    "bits": ("mdl", Unit.BITS),
    "compression": ("mdl", Unit.RATIO),
}
CONFUSIONS = {f"{gold}_as_{guess}": (gold, guess) for gold, guess in product(TAGS, TAGS)}
WORD_F1 = "Word F1 of the tag probe on the test sentences."
ERROR_TERMS = {
    "precision": Term("precision", "the share of the predicted words that are true"),
    "recall": Term("recall", "the share of the true words that were found"),
    "f1": Term("F1"),
    "oov_recall": Term("recall, new words", "on words that the probe's training text lacks"),
    "iv_recall": Term("recall, seen words"),
    "recall_length_1": Term("recall, 1 character"),
    "recall_length_2": Term("recall, 2 characters"),
    "recall_length_3": Term("recall, 3 characters"),
    "recall_length_4_up": Term("recall, 4 or more"),
    "oov_rate": Term("new words", "their share of the test words"),
    "unknown_rate": Term("unknown characters", "the share that the model's vocabulary lacks"),
}
TAG_TERMS = {"B": Term("begins"), "M": Term("middle"), "E": Term("ends"), "S": Term("single")}
FLOOR_DASHES = (":", "--", "-.", (0, (1, 4)))
CAPTION = (
    "The tag probe's word F1 on each layer, beside baselines that have none of the model's "
    "context. The n-gram tagger is this probe's own baseline, and not the boundary probe's. "
    "Layer 0 is the embeddings, and the right panel enlarges the top of the left one."
)
PAPERS_BEST = (
    "The paper's value below is at its own best layer. Its recipe stops the probe's training "
    "early, so it can score less even with more text."
)
RULE = (
    "The best layers are those that do not fall short of the best on dev, by simultaneous paired "
    "95% intervals on test. There is no verdict unless the boundary probe shows that the model "
    "knows words."
)
METHOD = (
    "For each layer, the tag probe learns to tag a character as the beginning, middle or end of "
    "a word, or as a single word. It sees only that character's hidden state. It is the probe of "
    "the paper that this study extends. Its layer is chosen on other sentences than the test's, "
    "so it need not be the peak of the curve."
)


def make_cells(study: Study) -> Iterator[Cell]:
    return with_doubts(study, _cells(study))


def _cells(study: Study) -> Iterator[Cell]:
    for origin, result in probes_of(study, BASE).items():
        yield from _table_3(study, origin, result)
        yield from _behind(origin, result)
        yield from _checks(origin, result)
        yield from _chosen_c(origin, result)
    for origin, result in study.results("probe", ProbeResult).items():
        yield from _errors(study, origin, result)
        row = model_and_corpus(origin)
        for layer, scores in result.layers.items():
            cell = stage_cell(origin, "layers", row, str(layer), "f1", scores["f1"])
            cell = replace(cell, is_chosen=layer in result.best_layers)
            yield replace(cell, layer=layer, notes=study.caveats(origin.model), is_headline=True)


def _table_3(study: Study, origin: Origin, result: ProbeResult) -> Iterator[Cell]:
    notes = readout_notes(result)
    for layer, scores in result.layers.items():
        cell = stage_cell(origin, "probe", origin.corpus, str(layer), "f1", scores["f1"])
        cell = replace(cell, layer=layer, notes=notes, is_chosen=layer in result.best_layers)
        yield replace(cell, paper=paper_value(study, cell.id))
    has_summary = study.has(Origin("corpus", corpus=origin.corpus))
    seen = facts_of_test(study, origin.corpus).in_train if has_summary else []
    kept = [not is_seen for is_seen in seen]
    if any(kept) and not all(kept):
        (run,) = result.runs
        for layer, f1 in zip(run.counts, by_layer(run.counts, result.test_set, kept), strict=True):
            cell = stage_cell(
                origin, "unseenprobe", origin.corpus, str(layer), "unseen_f1", Estimate.of(f1)
            )
            yield replace(cell, layer=layer, notes=notes, is_chosen=layer == run.best_layer)


def _behind(origin: Origin, result: ProbeResult) -> Iterator[Cell]:
    for layer, estimate in against_the_best(result).items():
        yield replace(
            stage_cell(origin, "behind", origin.corpus, str(layer), "behind_best", estimate),
            layer=layer,
            unit=Unit.CHANGE,
            covers="the test sentences, for all layers at once",
            notes=() if estimate.sign else (NO_CHANGE,),
        )


def _chosen_c(origin: Origin, result: ProbeResult) -> Iterator[Cell]:
    for layer, c in result.runs[0].chosen_c.items():
        cell = stage_cell(origin, "c", origin.corpus, str(layer), "c", Estimate(value=c))
        yield replace(cell, layer=layer, unit=Unit.RATIO)


def _checks(origin: Origin, result: ProbeResult) -> Iterator[Cell]:
    for layer, scores in result.layers.items():
        for measure, (table, unit) in CHECKS.items():
            if measure in scores:
                cell = stage_cell(origin, table, str(layer), measure, measure, scores[measure])
                yield replace(cell, part=origin.corpus, layer=layer, unit=unit)


def _errors(study: Study, origin: Origin, result: ProbeResult) -> Iterator[Cell]:
    row = origin.corpus if origin.model == BASE else model_and_corpus(origin)
    for name, estimate in result.best.items():
        if name not in CONFUSIONS:
            cell = stage_cell(origin, "errors", row, name, f"test/{name}", estimate)
        elif origin.model == BASE:
            gold, guess = CONFUSIONS[name]
            cell = stage_cell(origin, "confusion", gold, guess, f"tags/{name}", estimate)
            cell = replace(cell, part=origin.corpus)
        else:
            continue
        notes = study.caveats(origin.model)
        yield replace(cell, best_layers=tuple(result.best_layers), notes=notes)


def budget(study: Study, origin: Origin) -> Budget:
    fed = study.result(origin, ProbeResult).tokenization
    return replace(corpus_budget(study, origin), tokenization=fed, subject="test")


def behind(index: CellIndex, cell: Cell) -> Difference:
    (best,) = index.study.result(cell.origins[0], ProbeResult).best_layers
    return index.in_row(cell, cell.column, str(best), table="probe")


TABLES = (
    Table(
        "probe",
        "Word F1 by layer",
        "layer",
        f"{WORD_F1} Layer 0 is the embeddings.",
        number=3,
        transposed=True,
        marks_chosen=True,
        remarks=recipe_remark,
        derivation=f1_from_counts,
    ),
    Table(
        "unseenprobe",
        "Word F1 by layer, on unseen sentences",
        "layer",
        "As Table 3, without the test sentences that the probe's training text holds too.",
        transposed=True,
        marks_chosen=True,
    ),
    Table(
        "behind",
        "Which layers are best",
        "layer",
        "Word F1 minus that of the layer that is best on dev.",
        transposed=True,
        derivation=behind,
    ),
    Table(
        "shift",
        "Change in word F1, layer by layer",
        "layer",
        "The tag probe's word F1 minus the original model's at the same layer, averaged over the "
        "corpora.",
        SHIFT_TERMS | CONTRASTS,
        transposed=True,
        derivation=shift,
    ),
    Table(
        "c",
        "The probe's c",
        "layer",
        "The inverse strength of its penalty, as chosen on dev.",
        transposed=True,
        decimals=4,
    ),
    Table(
        "errors",
        "Where the tag probe fails",
        "score",
        "The tag probe at its best layer on dev, in percent. `wordprobe errors` also gives recall "
        "by part of speech and by frequency, beside the n-gram baseline's.",
        ERROR_TERMS,
        transposed=True,
        shows_layer=False,
    ),
    Table(
        "confusion",
        "Confusion of tags",
        "true place",
        "What a character's place in its word is taken for, in percent of each row.",
        TAG_TERMS,
        shows_layer=False,
    ),
    Table(
        "selectivity",
        "Selectivity",
        "layer",
        "Whether the probe reads words, or merely remembers characters.",
        {
            "control_accuracy": Term("random tags", "accuracy if each character has a random tag"),
            "selectivity": Term("selectivity", "accuracy on the real tags minus that"),
        },
    ),
    Table(
        "mdl",
        "Description length",
        "layer",
        "The online code of the tags. Hidden states without any signal compress a little too, "
        "because the tags are not equally common.",
        {"compression": Term("compression", "the length of a uniform code over that one")},
    ),
    Table(
        "layers",
        "Word F1 by model and layer",
        "layer",
        WORD_F1,
        transposed=True,
        marks_chosen=True,
        derivation=f1_from_counts,
    ),
    Table(
        "spread",
        "Spread",
        "model",
        "The standard deviation over seeds or draws of heads.",
        {
            "delta": Term(
                "of the change at the best layer", "the change in word F1 at the best layer"
            ),
            "all": Term("of the shift, all layers"),
            "top": Term("of the shift, top third"),
            "task": Term("of the task's score"),
        },
    ),
)


def curves_file(study: Study, cells: list[Cell]) -> Iterator[tuple[Path, str]]:
    """What `dvc plots show` draws."""
    rows = [
        {
            "model": cell.model,
            "corpus": cell.corpus,
            "layer": str(cell.layer),
            "f1": number_as_text(cell.estimate.value),
            "stand_in": as_text(study.stand_ins(cell.origins)),
            "budget": as_text(study.budget(cell.origins)),
        }
        for cell in cells
        if cell.table == "layers"
    ]
    yield layout.METRICS / "layers.csv", as_csv(rows) if rows else "model,corpus,layer,f1\n"


class Pen(NamedTuple):
    name: str
    line: str
    colour: str


def make_pictures(study: Study, cells: list[Cell]) -> Iterator[Picture]:
    curves = [cell for cell in cells if cell.table == "layers"]
    pens = {cell.model: Pen(study.name(cell.model), *pen_of(study, cell.model)) for cell in curves}
    for corpus, own in grouped(curves, lambda cell: cell.corpus).items():
        shown = [cell for cell in cells if cell.corpus == corpus]
        doubts = doubts_in(note for cell in own for note in cell.notes)
        notes = " ".join(f"Note: {doubt}." for doubt in doubts)
        picture = Drawing(partial(draw_layers, shown, pens), study.label(own), notes).as_picture(
            f"layers_{corpus}",
            f"Word F1 by layer: {study.corpus_name(corpus)}",
            CAPTION,
            corpus=corpus,
        )
        is_tuned = any(cell.model in study.params.tasks for cell in own)
        yield replace(picture, number=5) if is_tuned else picture
    if shifts := [cell for cell in cells if cell.table == "shift" and cell.layer is not None]:
        yield shift_picture(study, shifts)


def draw_layers(cells: list[Cell], pens: dict[str, Pen], figure: Figure) -> None:
    """`cells` are those of one corpus."""
    whole, top = panels(figure, 4.8, 2, left=0.06, right=0.76)
    curves = grouped((cell for cell in cells if cell.table == "layers"), lambda cell: cell.model)
    floors = [cell for cell in cells if cell.table == "floor"]
    for axes in (whole, top):
        for model, curve in curves.items():
            _draw_curve(axes, curve, pens[model])
        _ring_the_best(axes, curves.get(BASE, []), cells)
        _draw_paper(axes, [cell for cell in cells if cell.table == "probe" and cell.paper])
        flat = [cell for cell in floors if not cell.best_layers]  # the others have a curve
        for cell, dashes in zip(flat, cycle(FLOOR_DASHES)):
            label = f"baseline: {TAG_FLOOR_TERMS[cell.column].name}"
            axes.axhline(cell.estimate.value, ls=dashes, color="tan", label=label)
        axes.set_xlabel("layer")
        whole_ticks(axes.xaxis, 13)
    floor_models = {cell.model for cell in floors if cell.best_layers}
    peaks = [
        max(cell.estimate.value or 0 for cell in curve)
        for model, curve in curves.items()
        if model not in floor_models
    ]
    whole.set(ylabel="word F1 on test", title="All layers, with the baselines")
    top.set(ylim=(min(peaks) - 5, max(peaks) + 1.5), title="Near the top", ylabel="word F1 on test")
    legend_beside(top)


def _draw_curve(axes: Any, curve: list[Cell], pen: Pen) -> None:
    model, layers = curve[0].model, [cell.layer for cell in curve]
    notes = [note for note in curve[0].notes if note not in DOUBTS]  # those are in the footnote
    values, low, high = values_and_bounds([cell.estimate for cell in curve])
    label = textwrap.fill(f"{pen.name} ({'; '.join(notes)})" if notes else pen.name, 32)
    axes.plot(layers, values, pen.line, ms=3, lw=1.3, color=pen.colour, label=label)
    if model == BASE:
        axes.fill_between(layers, low, high, color="0.9", label="its 95% interval")


def _ring_the_best(axes: Any, curve: list[Cell], cells: list[Cell]) -> None:
    if len(curve) > 1 and not is_doubted(curve[0]):
        layers = best_layers(cells, curve[0].corpus)
        values = [cell.estimate.value for cell in curve if cell.layer in layers]
        axes.scatter(layers, values, s=70, fc="none", ec="black", label="as good as the best")


def _draw_paper(axes: Any, cells: list[Cell]) -> None:
    if cells:
        layers, values = [cell.layer for cell in cells], [cell.paper for cell in cells]
        axes.plot(layers, values, "x--", color="0.45", lw=1, label="the paper's values")


def best_layers(cells: list[Cell], corpus: str) -> list[int]:
    behind = (cell for cell in cells if cell.table == "behind" and cell.corpus == corpus)
    return [cell.layers[0] for cell in behind if cell.estimate.sign >= 0]


def make_findings(study: Study, cells: list[Cell]) -> Iterator[Finding]:
    best = [cell for cell in cells if cell.model == BASE and cell.measure == "best_f1"]
    if not (result := next(iter(probes_of(study, BASE).values()), None)):
        return
    sound = [cell for cell in best if not is_doubted(cell)]
    if len(result.layers) == 1:
        answer = f"No verdict: only layer {result.best_layers[0]} was probed."
    elif not sound:
        answer = no_verdict(best[0])
    elif not study.has(Origin("gaps", model=BASE, corpus=sound[0].corpus)):
        answer = "No verdict: the boundary probe was skipped, so no layer is shown to know words."
    elif not (sound := [cell for cell in sound if _knows_words(study, cell.corpus)]):
        answer = "No verdict: no layer is shown to know more than n-grams and layer 0."
    else:
        sets = {study.corpus_name(cell.corpus): best_layers(cells, cell.corpus) for cell in sound}
        answer = name_best_layers(sets, list(result.layers), result.depth)
        answer += on_each(study, sound, partial(_best_score, cells))
    yield Finding(
        "In which layers are words easiest to find?",
        answer,
        RULE,
        {
            f"{study.corpus_name(cell.corpus)}: the tag probe's word F1 at the chosen layer": cell
            for cell in best
        },
        detail=PAPERS_BEST if any(cell.paper for cell in best) else "",
        method=METHOD,
        picture=f"layers_{study.params.corpora[0]}",
    )


def _best_score(cells: list[Cell], best: Cell) -> str:
    curve = (c for c in cells if (c.table, c.corpus) == ("probe", best.corpus))
    first = "".join(f", against {number(c)} on the embeddings" for c in curve if c.layer == 0)
    return (
        "The tag probe, a second probe that gets no n-grams, reaches a word F1 of "
        f"{number(best)} on layer {best.best_layers[0]}{first}."
    )


def _knows_words(study: Study, corpus: str) -> bool:
    """Some layer is always the best, even of a model that knows nothing."""
    return vectors_add(study.result(Origin("gaps", model=BASE, corpus=corpus), GapResult))


def name_best_layers(sets: dict[str, list[int]], probed: list[int], depth: int) -> str:
    """`sets` has each corpus's layers that are not detectably worse than its best."""
    named = "; ".join(
        layers_listed(layers) + (f" on {corpus}" if len(sets) > 1 else "")
        for corpus, layers in sets.items()
    )
    every_layer = set(range(1, depth + 1))
    if not every_layer <= set(probed):
        return (
            f"No verdict on the whole model: only {layers_listed(probed)} were probed. "
            f"Best of those: {named}."
        )
    if all(every_layer <= set(layers) for layers in sets.values()):
        return "No layer stands out."
    return (
        f"In {named}, out of {depth}. The others are detectably worse than the layer that was "
        "chosen on held-out sentences."
    )


VIEW = View(
    budget=budget,
    cells=make_cells,
    tables=TABLES,
    pictures=make_pictures,
    findings=make_findings,
    files=curves_file,
)


def tag_table(result: ProbeResult) -> Frame:
    (run,) = result.runs
    return frame(
        {"layer": layer}
        | {name: estimate.value for name, estimate in scores.items()}
        | {"low": scores["f1"].low, "high": scores["f1"].high, "dev_f1": run.dev_f1[layer]}
        | {"best": layer == run.best_layer}
        for layer, scores in result.layers.items()
    )
