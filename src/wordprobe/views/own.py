"""A table and a curve for any `Scores`, as a user's measure gives them."""

from collections.abc import Iterator
from dataclasses import replace

from wordprobe.jobs import Origin
from wordprobe.keys import OWN
from wordprobe.report.doubts import sample_notes, with_doubts
from wordprobe.report.exhibits import Picture, Table, View
from wordprobe.report.figures import Chart, Figure, draw_curve, panels, whole_ticks
from wordprobe.report.study import (
    NO_CHANGE,
    Budget,
    Cell,
    Difference,
    Sheet,
    Study,
    Working,
    grouped,
)
from wordprobe.scores.scores import Scores
from wordprobe.views.shared import corpus_budget, part_cell

CAPTION = "Bands are 95% intervals over the sentences scored."


def make_cells(study: Study) -> Iterator[Cell]:
    for name in study.params.measures:
        for origin, scores in study.results(name, Scores).items():
            yield from with_doubts(study, _cells(origin, scores))


def _cells(origin: Origin, scores: Scores) -> Iterator[Cell]:
    notes = sample_notes(scores.refusal, scores.different_sentences)
    if scores.refusal:
        blank = part_cell(origin, origin.kind, "all", "value")
        yield replace(blank, measure=origin.kind, notes=notes, is_headline=True)
    for score in scores.scores:
        estimate = scores.estimate(score.row, score.column)
        is_nil = bool(score.difference) and estimate.value is not None and not estimate.sign
        cell = part_cell(origin, origin.kind, score.row, score.column, estimate)
        yield replace(cell, unit=score.unit, notes=notes or (NO_CHANGE,) * is_nil, is_headline=True)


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
        results = [s for s in study.results(name, Scores).values() if not s.refusal]
        title, caption = (results[0].title, results[0].caption) if results else (name, "")
        has_layers = any(isinstance(score.row, int) for s in results for score in s.scores)
        yield Table(name, title, "layer" if has_layers else "row", caption, working=_working)


def make_pictures(study: Study, cells: list[Cell]) -> Iterator[Picture]:
    for table in make_tables(study):
        shown = [cell for cell in cells if cell.table == table.name and cell.layer is not None]
        if len({cell.layer for cell in shown}) > 1:
            yield from Chart(table.name, table.title, CAPTION, (table.name,), _draw)(study, shown)


def _draw(_study: Study, cells: list[Cell], figure: Figure) -> None:
    """A panel for each unit, and a curve for each column."""
    units = grouped(sorted(cells, key=lambda cell: cell.layers), lambda cell: cell.unit)
    for axes, (unit, own) in zip(panels(figure, 3.6, len(units)), units.items(), strict=True):
        for number, (column, curve) in enumerate(grouped(own, lambda c: c.column).items()):
            draw_curve(axes, curve, column, f"C{number}")
        axes.set(xlabel="layer", ylabel=unit.value)
        axes.legend(frameon=False, fontsize=8)
        whole_ticks(axes.xaxis, 7)


OWN_MEASURES = View(
    budgets={OWN: budget}, cells=make_cells, more_tables=make_tables, pictures=make_pictures
)
