"""A table and a curve for any `Scores`, as a user's measure gives them."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from wordprobe.jobs import Origin
from wordprobe.keys import BASE
from wordprobe.report.caveats import is_doubted, sample_notes, with_doubts
from wordprobe.report.exhibits import Finding, Picture, Table, View
from wordprobe.report.figures import Chart, Figure, draw_curve, panels, whole_ticks
from wordprobe.report.shared import corpus_budget, no_verdict, part_cell
from wordprobe.report.study import (
    NO_CHANGE,
    Budget,
    Cell,
    CellIndex,
    Derivation,
    Difference,
    Study,
    grouped,
)
from wordprobe.scores.scores import Scores

CAPTION = "Bands are 95% intervals over the sentences scored."


def view_of_scores(name: str) -> View:
    return View(
        budget=budget,
        cells=partial(make_cells, name),
        more_tables=partial(make_tables, name),
        pictures=partial(make_pictures, name),
        findings=partial(make_findings, name),
    )


def make_cells(name: str, study: Study) -> Iterator[Cell]:
    for origin, scores in study.results(name, Scores).items():
        yield from with_doubts(study, _cells(origin, scores))


def _cells(origin: Origin, scores: Scores) -> Iterator[Cell]:
    if scores.refusal:
        notes = sample_notes(scores.refusal, scores.different_sentences)
        blank = part_cell(origin, origin.kind, "all", "value")
        yield replace(blank, measure=origin.kind, notes=notes, is_headline=True)
    for score in scores.scores:
        estimate = scores.estimate(score.row, score.column)
        notes = sample_notes(scores.refusal, scores.sentences_behind(score.row, score.column))
        is_nil = bool(score.difference) and estimate.value is not None and not estimate.sign
        cell = part_cell(origin, origin.kind, score.row, score.column, estimate)
        if cell.layer is None:
            cell = replace(cell, draws=scores.draws(score.row, score.column))
        yield replace(
            cell, unit=score.unit, notes=notes or ((NO_CHANGE,) if is_nil else ()), is_headline=True
        )


def budget(study: Study, origin: Origin) -> Budget:
    scores = study.result(origin, Scores)
    characters = sum(scores.lengths)
    text = f"{corpus_budget(study, origin).text}; {origin.kind} scored on {characters:,}"
    return Budget(text, characters, "characters scored", scores.tokenization, "test")


def _derivation(index: CellIndex, cell: Cell) -> Derivation:
    scores = index.study.result(cell.origins[0], Scores).scores
    score = next(s for s in scores if (str(s.row), s.column) == (cell.row, cell.column))
    if not score.difference:
        return f"A sum of {sum(score.sums):,.6g} over a count of {sum(score.counts):,.6g}"
    first, second = ([index.at(cell.table, f"{cell.part}/{r}", c)] for r, c in score.difference)
    return Difference(first, second)


def make_tables(name: str, study: Study) -> Iterator[Table]:
    results = [scores for scores in study.results(name, Scores).values() if not scores.refusal]
    title, caption = (results[0].title, results[0].caption) if results else (name, "")
    has_layers = any(isinstance(score.row, int) for s in results for score in s.scores)
    yield Table(name, title, "layer" if has_layers else "row", caption, derivation=_derivation)


def make_pictures(name: str, study: Study, cells: list[Cell]) -> Iterator[Picture]:
    (table,) = make_tables(name, study)
    shown = [cell for cell in cells if cell.table == name and cell.layer is not None]
    if len({cell.layer for cell in shown}) > 1:
        yield from Chart(name, table.title, CAPTION, (name,), _draw)(study, shown)


def make_findings(name: str, study: Study, cells: list[Cell]) -> Iterator[Finding]:
    """An answer to each question that the measure put with `Scores.judge`."""
    for origin, scores in study.results(name, Scores).items():
        for test in scores.tests:
            place = ((origin,), str(test.row), test.column)
            (cell,) = (c for c in cells if (c.origins, c.row, c.column) == place)
            is_yes = cell.estimate.low is not None and cell.estimate.low > test.above
            answer = no_verdict(cell) if is_doubted(cell) else "Yes." if is_yes else "Not shown."
            subject = f"{study.name(origin.model)}: " if origin.model != BASE else ""
            yield Finding(
                f"{subject}{test.question}",
                answer,
                f"Yes if the whole 95% interval lies above {test.above:g}.",
                {f"{study.corpus_name(origin.corpus)}: {test.row}, {test.column}": cell},
                is_of_base=origin.model == BASE,
            )


def _draw(_study: Study, cells: list[Cell], figure: Figure) -> None:
    """A panel for each unit, and a curve for each column."""
    units = grouped(sorted(cells, key=lambda cell: cell.layers), lambda cell: cell.unit)
    for axes, (unit, own) in zip(panels(figure, 3.6, len(units)), units.items(), strict=True):
        for number, (column, curve) in enumerate(grouped(own, lambda c: c.column).items()):
            draw_curve(axes, curve, column, f"C{number}")
        axes.set(xlabel="layer", ylabel=unit.value)
        axes.legend(frameon=False, fontsize=8)
        whole_ticks(axes.xaxis, 7)
