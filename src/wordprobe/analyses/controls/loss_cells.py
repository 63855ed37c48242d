"""What removing heads does to the model's own loss."""

from collections.abc import Iterator
from dataclasses import replace

from wordprobe.analyses.controls.loss_results import LossResult
from wordprobe.analyses.samples import sample_notes
from wordprobe.scores.intervals import Estimate, over_runs
from wordprobe.storage import Floats
from wordprobe.study.budgets import Budget
from wordprobe.study.cells import NO_CHANGE, Cell, Origin, Unit
from wordprobe.study.study import Study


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
    text = (
        f"{origin.corpus}: loss on {count:,} {predicted} in {result.characters:,} test characters"
    )
    return Budget(text, count, predicted)


def _empty_cell(origin: Origin, result: LossResult) -> Cell:
    draws = len(result.bits)
    return Cell(
        table="loss",
        part=origin.corpus,
        row=origin.model,
        column="rise",
        measure="loss/rise",
        unit=Unit.CHANGE_IN_LOSS,
        model=origin.model,
        corpus=origin.corpus,
        estimate=Estimate(value=None),
        covers=f"the test sentences and {draws} draws of heads" if draws > 1 else "",
        origins=(origin,),
        notes=sample_notes(result.refusal, result.different_sentences),
        is_headline=True,
    )


def _with_rise(cell: Cell, replicates: Floats) -> Cell:
    rise = Estimate.of(replicates)
    return replace(cell, estimate=rise, notes=cell.notes or (() if rise.sign else (NO_CHANGE,)))
