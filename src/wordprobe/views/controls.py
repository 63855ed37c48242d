"""What is left with random weights, or without the word heads?"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from wordprobe.jobs import Origin
from wordprobe.report.caveats import MANY_UNKNOWN, REPEATED, sample_notes, with_doubts
from wordprobe.report.exhibits import Picture, Table, Term, View
from wordprobe.report.figures import Drawing, Figure, colour_of, draw_bars, footnote, panels
from wordprobe.report.shared import best_f1_cell, probes_of, stage_cell
from wordprobe.report.shift import CONTRASTS, DELTA, NOISY, Change, f1_or_delta
from wordprobe.report.study import NO_CHANGE, Budget, Cell, CellIndex, Difference, Study, grouped
from wordprobe.scores.intervals import Estimate, over_runs
from wordprobe.scores.results import LossResult, RemovedHeads, head_name
from wordprobe.scores.scores import Unit
from wordprobe.storage import Floats

BY_THE_SHIFT = "no interval, as the choice of layer would decide it; go by the shift"


def make_cells(study: Study) -> Iterator[Cell]:
    yield from with_doubts(study, _cells(study))
    yield from with_doubts(study, loss_cells(study), only=[MANY_UNKNOWN, REPEATED])


def _cells(study: Study) -> Iterator[Cell]:
    for origin in probes_of(study, "random"):
        yield best_f1_cell(study, origin, "floor", origin.corpus, "random")
    ablated = [origin.model for origin in study.origins("control") if origin.model != "random"]
    for model in ablated:
        for origin in probes_of(study, model):
            cell = best_f1_cell(study, origin, "ablation", model, origin.corpus)
            yield replace(cell, is_headline=True)
        yield from Change(study, model).delta_cells("ablation", model)
    for origin in study.origins("control"):
        yield from Change(study, origin.model).shift_cells(origin.model)
    best_vs_random = Change(study, "ablate_best", "ablate_random")
    for cell in best_vs_random.delta_cells("ablation", "best_vs_random"):
        yield replace(cell, estimate=Estimate(value=cell.estimate.value), notes=(BY_THE_SHIFT,))
    yield from best_vs_random.shift_cells("best_vs_random")


def loss_cells(study: Study) -> Iterator[Cell]:
    results = {o: r for o, r in study.results("loss", LossResult).items() if o.model != "random"}
    for origin, result in results.items():
        empty = _empty_cell(origin, result)
        if result.refusal:
            yield empty
            continue
        ablated = over_runs(result.runs())
        for column, replicates in (("intact", result.base()), ("ablated", ablated)):
            yield replace(
                empty,
                column=column,
                measure=f"loss/{column}",
                unit=Unit.BITS_PER_TOKEN,
                estimate=Estimate.of(replicates),
                covers="" if column == "intact" else empty.covers,
                is_headline=False,
            )
        yield _with_rise(empty, ablated - result.base())
    for origin, random in results.items():
        best = origin._replace(model="ablate_best")
        if origin.model == "ablate_random" and best in results and not random.refusal:
            cell = replace(
                _empty_cell(origin, random),
                row="best_vs_random",
                measure="loss/best_vs_random",
                model=best.model,
                origins=(best, origin),
            )
            yield _with_rise(cell, over_runs(results[best].runs()) - over_runs(random.runs()))


def loss_budget(study: Study, origin: Origin) -> Budget:
    result = study.result(origin, LossResult)
    predicted = "next tokens" if result.causal else "masked characters"
    count = sum(result.predictions)
    text = f"loss on {count:,} {predicted} in {result.characters:,} test characters"
    return Budget(text, count, predicted)


def _empty_cell(origin: Origin, result: LossResult) -> Cell:
    draws = len(result.bits)
    return replace(
        stage_cell(origin, "loss", origin.model, "rise", "loss/rise"),
        part=origin.corpus,
        unit=Unit.CHANGE_IN_LOSS,
        covers=f"the test sentences and {draws} draws of heads" if draws > 1 else "",
        notes=sample_notes(result.refusal, result.different_sentences),
        is_headline=True,
    )


def _with_rise(cell: Cell, replicates: Floats) -> Cell:
    rise = Estimate.of(replicates)
    return replace(cell, estimate=rise, notes=cell.notes or (() if rise.sign else (NO_CHANGE,)))


def _removed_heads(study: Study, _cells: list[Cell]) -> Iterator[str]:
    best = Origin("control", model="ablate_best")
    if study.has(best):
        (heads,) = study.result(best, RemovedHeads).runs
        yield f"The word heads are {', '.join(map(head_name, heads))}."


def _rise(index: CellIndex, cell: Cell) -> Difference | None:
    if cell.row in CONTRASTS:
        best, random = ([index.measured("loss/ablated", origin)] for origin in cell.origins)
        return Difference(best, random)
    return index.in_row(cell, "ablated", "intact") if cell.column == "rise" else None


TABLES = (
    Table(
        "ablation",
        "Removing heads",
        "model",
        "Word F1 on each corpus, at the layer that is best on dev.",
        CONTRASTS | {"delta": DELTA._replace(meaning=f"in F1, averaged over corpora. {NOISY}")},
        remarks=_removed_heads,
        derivation=f1_or_delta,
    ),
    Table(
        "loss",
        "Loss without heads",
        "model",
        "The model's own loss in bits, on masked characters or a decoder's next tokens. No probe "
        "takes part.",
        CONTRASTS | {"intact": Term("with all heads"), "ablated": Term("without them")},
        remarks=_removed_heads,
        derivation=_rise,
    ),
)


def make_pictures(study: Study, cells: list[Cell]) -> Iterator[Picture]:
    rises = [c for c in cells if c.measure == "loss/rise" and c.estimate.value is not None]
    if rises:
        drawing = Drawing(partial(_draw, study, rises), *footnote(study, rises))
        yield drawing.as_picture("ablation_loss", "Loss without heads", "Lines are 95% intervals.")


def _draw(study: Study, rises: list[Cell], figure: Figure) -> None:
    (axes,) = panels(figure, 3.4)
    series = {
        (study.name(model), colour_of(study, own)): {cell.corpus: cell for cell in own}
        for model, own in grouped(rises, lambda cell: cell.model).items()
    }
    draw_bars(axes, {cell.corpus: cell.corpus for cell in rises}, series)
    axes.set(title="Rise in loss when heads are removed", ylabel="bits")


CONTROLS = View(
    budget=loss_budget,
    cells=make_cells,
    tables=TABLES,
    pictures=make_pictures,
)
