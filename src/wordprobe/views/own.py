"""A table and a curve for any `Scores`, as a user's measure gives them."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from wordprobe.jobs import Origin
from wordprobe.keys import OWN
from wordprobe.report.doubts import sample_notes, with_doubts
from wordprobe.report.exhibits import Picture, Table, View
from wordprobe.report.figures import Drawing, draw_curve, whole_ticks
from wordprobe.report.study import NO_CHANGE, Budget, Cell, Difference, Sheet, Study, Working
from wordprobe.scores.intervals import Estimate
from wordprobe.scores.scores import Scores
from wordprobe.views.shared import corpus_budget

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CAPTION = "Bands are 95% intervals over the sentences scored."


def _results(study: Study) -> Iterator[tuple[Origin, Scores]]:
    for name in study.params.measures:
        yield from study.results(name, Scores).items()


def make_cells(study: Study) -> Iterator[Cell]:
    for origin, scores in _results(study):
        yield from with_doubts(study, _cells(origin, scores))


def _cells(origin: Origin, scores: Scores) -> Iterator[Cell]:
    blank = Cell(
        table=origin.kind,
        part=f"{origin.model}/{origin.corpus}",
        row="all",
        column="value",
        measure=origin.kind,
        model=origin.model,
        corpus=origin.corpus,
        estimate=Estimate(value=None),
        origins=(origin,),
        notes=sample_notes(scores.refusal, scores.different_sentences),
        is_headline=True,
    )
    if scores.refusal:
        yield blank
    for score in scores.scores:
        estimate = scores.estimate(score.row, score.column)
        layer = score.row if isinstance(score.row, int) else None
        is_nil = score.difference and estimate.value is not None and not estimate.sign
        place = f"{score.row}/{score.column}" if layer is None else score.column
        yield replace(
            blank,
            row=str(score.row),
            column=score.column,
            measure=f"{origin.kind}/{place}",
            unit=score.unit,
            layer=layer,
            estimate=estimate,
            notes=blank.notes or ((NO_CHANGE,) if is_nil else ()),
        )


def budget(study: Study, origin: Origin) -> Budget:
    scores, corpus = study.result(origin, Scores), origin.corpus
    characters = sum(scores.lengths)
    text = f"{corpus_budget(study, origin).text}; {origin.kind} scored on {characters:,}"
    return Budget(text, characters, "characters scored", scores.tokenization, f"{corpus} test")


def _working(sheet: Sheet, cell: Cell) -> Working:
    scores = sheet.study.result(cell.origins[0], Scores).scores
    score = next(s for s in scores if (str(s.row), s.column) == (cell.row, cell.column))
    if not score.difference:
        return f"A sum of {sum(score.sums):,.6g} over a count of {sum(score.counts):,.6g}"
    first, second = ([sheet.at(cell.table, f"{cell.part}/{r}", c)] for r, c in score.difference)
    return Difference(first, second)


def make_tables(study: Study) -> Iterator[Table]:
    for name in study.params.measures:
        results = study.results(name, Scores).values()
        # A model that was refused has given no title.
        for scores in sorted(results, key=lambda scores: bool(scores.refusal))[:1]:
            has_layers = any(isinstance(score.row, int) for score in scores.scores)
            corner = "layer" if has_layers else "row"
            yield Table(name, scores.title, corner, scores.caption, working=_working)


def make_pictures(study: Study, cells: list[Cell]) -> Iterator[Picture]:
    for origin, scores in _results(study):
        shown = [c for c in cells if c.origins == (origin,) and c.layer is not None]
        if len({cell.layer for cell in shown}) > 1:
            notes = dict.fromkeys(n for cell in shown for n in cell.notes if n != NO_CHANGE)
            footnote = study.label([origin]) + "".join(f" Note: {note}." for note in notes)
            drawing = Drawing(partial(_draw, sorted(shown, key=lambda cell: cell.layers)), footnote)
            yield drawing.of_stage(study, origin, scores.title, CAPTION)


def _draw(cells: list[Cell], figure: "Figure") -> None:
    """A panel for each unit, and a curve for each column."""
    units = list(dict.fromkeys(cell.unit for cell in cells))
    figure.set_size_inches(10, 3.6)
    spacing = {"left": 0.08, "right": 0.98, "top": 0.95, "wspace": 0.25}
    panels = figure.subplots(1, len(units), squeeze=False, gridspec_kw=spacing)[0]
    for axes, unit in zip(panels, units, strict=True):
        for number, column in enumerate(dict.fromkeys(c.column for c in cells if c.unit == unit)):
            curve = {c.layers[0]: c.estimate for c in cells if (c.unit, c.column) == (unit, column)}
            draw_curve(axes, curve, column, f"C{number}")
        axes.set(xlabel="layer", ylabel=unit.value)
        axes.legend(frameon=False, fontsize=8)
        whole_ticks(axes.xaxis, 7)


OWN_MEASURES = View(
    budgets={OWN: budget}, cells=make_cells, more_tables=make_tables, pictures=make_pictures
)
