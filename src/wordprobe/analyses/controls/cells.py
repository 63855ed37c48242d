"""The floor of random weights, and what removing heads does."""

from collections.abc import Iterator
from dataclasses import replace

from wordprobe.analyses.controls.loss_cells import loss_cells
from wordprobe.analyses.inputs.doubts import REPEATED, with_doubts
from wordprobe.analyses.probe.cells import best_f1_cell, probes_of
from wordprobe.analyses.probe.changes import Change
from wordprobe.study.cells import Cell
from wordprobe.study.study import Study


def make_cells(study: Study) -> Iterator[Cell]:
    yield from with_doubts(study, _cells(study))
    yield from with_doubts(study, loss_cells(study), only=[REPEATED])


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
    yield from best_vs_random.delta_cells("ablation", "best_vs_random")
    yield from best_vs_random.shift_cells("best_vs_random")
