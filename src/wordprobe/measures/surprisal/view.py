"""Surprisal's cells: the mean bits of a word, and each condition's and contrast's by position."""

from collections.abc import Iterator
from dataclasses import replace

from wordprobe.jobs import Origin
from wordprobe.report.caveats import MIN_SENTENCES, feeding_doubts
from wordprobe.report.exhibits import Table, Term, View
from wordprobe.report.figures import Chart, Figure, draw_curve, panels, whole_ticks
from wordprobe.report.shared import model_and_corpus, part_cell, stage_cell
from wordprobe.report.study import Budget, Cell, Study, grouped
from wordprobe.scores.intervals import EMPTY, Draws, Estimate, ratio_replicates
from wordprobe.scores.scores import Unit
from wordprobe.storage import digest

from .results import SurprisalResult, over_items

CAPTION = "Means over the items at each position, with 95% intervals by Student's t."
FEW_SENTENCES = f"no interval, because there are under {MIN_SENTENCES} sentences to resample"
METHODS = {
    "prefix": "the probability of a prefix of characters",
    "tokens": "the sum over a word's tokens",
    "masked": "the pseudo-likelihood",
}


def make_cells(study: Study) -> Iterator[Cell]:
    for origin, result in study.results_of(SurprisalResult).items():
        notes = feeding_doubts(result.tokenization)
        if result.refusal:
            notes = (f"not measured, because {result.refusal}",)
        for cell in (*_totals(origin, result), *_by_position(origin, result)):
            yield replace(cell, notes=notes + cell.notes)


def _totals(origin: Origin, result: SurprisalResult) -> Iterator[Cell]:
    def cell(column: str, estimate: Estimate, unit: Unit) -> Cell:
        row, measure = model_and_corpus(origin), f"surprisal/{column}"
        return replace(stage_cell(origin, "surprisal", row, column, measure, estimate), unit=unit)

    known = [[bits for bits in sentence if bits is not None] for sentence in result.bits]
    counts, mean, draws = list(map(len, known)), EMPTY, None
    is_small = 0 < sum(map(bool, counts)) < MIN_SENTENCES
    if is_small:
        mean = Estimate(value=sum(map(sum, known)) / sum(counts))
    elif any(counts):
        replicates = ratio_replicates(list(map(sum, known)), counts, result.seed)
        mean, draws = Estimate.of(replicates), Draws.of(digest([result.seed, counts]), replicates)
    per_word = cell("bits_per_word", mean, Unit.BITS_PER_WORD)
    yield replace(per_word, draws=draws, is_headline=True, notes=(FEW_SENTENCES,) * is_small)
    yield cell(
        "without_value", Estimate(value=sum(map(len, result.bits)) - sum(counts)), Unit.COUNT
    )


def _by_position(origin: Origin, result: SurprisalResult) -> Iterator[Cell]:
    """A condition goes by its number in ids, since its name may be any text."""

    def cell(table: str, position: int, column: str, estimate: Estimate) -> Cell:
        found = part_cell(origin, table, str(position), column, estimate)
        return replace(found, size=position, covers="the items")

    names = result.condition_names
    for number, name in enumerate(names):
        for position in result.positions:
            values = list(result.by_item(number, position).values())
            mean = cell("conditions", position, f"c{number}", over_items(values))
            yield replace(mean, unit=Unit.BITS_PER_WORD, column_label=name)
        lost = part_cell(
            origin, "lost_items", "all", f"c{number}", Estimate(value=result.lost(number))
        )
        yield replace(lost, unit=Unit.COUNT, column_label=name)
    for position, first, second, difference, _ in result.contrasts():
        yield replace(
            cell("contrasts", position, f"c{first}_c{second}", difference),
            unit=Unit.CHANGE_PER_WORD,
            column_label=f"{names[first]} minus {names[second]}",
        )


def budget(study: Study, origin: Origin) -> Budget:
    result = study.result(origin, SurprisalResult)
    words = sum(map(len, result.bits))
    text = f"{words:,} words, by {METHODS.get(result.method, 'no method')}"
    return Budget(text, words, "words", result.tokenization)


def _draw(_study: Study, cells: list[Cell], figure: Figure) -> None:
    labels = {"conditions": "surprisal, in bits", "contrasts": "difference, in bits"}
    tables = grouped(cells, lambda cell: cell.table)
    for axes, (table, own) in zip(panels(figure, 3.6, len(tables)), tables.items(), strict=True):
        if table == "contrasts":
            axes.axhline(0, color="0.6", lw=0.8)
        curves = grouped(own, lambda cell: cell.column).values()
        for number, curve in enumerate(curves, 4 * (table == "contrasts")):
            draw_curve(axes, curve, curve[0].column_label, f"C{number}")
        axes.set(xlabel="position of the word", ylabel=labels[table])
        axes.legend(frameon=False, fontsize=8)
        whole_ticks(axes.xaxis, 12)


VIEW = View(
    budget=budget,
    cells=make_cells,
    tables=(
        Table(
            "surprisal",
            "Surprisal",
            "model",
            "The mean over the words that have a value.",
            {
                "bits_per_word": Term("bits per word"),
                "without_value": Term("words without a value"),
            },
        ),
        Table("conditions", "Surprisal by condition", "position", "Mean bits over the items."),
        Table(
            "contrasts",
            "Contrasts between conditions",
            "position",
            "The mean difference in bits, over the items that have a value in both conditions.",
        ),
        Table(
            "lost_items",
            "Items lost",
            "positions",
            "The items that have no row in a condition, or a word without a value.",
        ),
    ),
    pictures=Chart("surprisal", "Surprisal", CAPTION, ("conditions", "contrasts"), _draw),
)
