"""The floor of random weights, and what removing heads does."""

from collections.abc import Iterator
from dataclasses import replace

from wordprobe.analyses.probe.cells import best_f1_cell, probes_of
from wordprobe.analyses.probe.changes import delta_cells
from wordprobe.config import BASE
from wordprobe.study.cells import Cell
from wordprobe.study.study import Study


def make_cells(study: Study) -> Iterator[Cell]:
    for origin in probes_of(study, "random"):
        yield best_f1_cell(study, origin, "floor", origin.corpus, "random")
    ablated = [origin.model for origin in study.origins("control") if origin.model != "random"]
    for model in ablated:
        for origin in probes_of(study, model):
            cell = best_f1_cell(study, origin, "ablation", model, origin.corpus)
            yield replace(cell, is_headline=True)
        yield from delta_cells(study, "ablation", model, model, BASE)
    yield from delta_cells(study, "ablation", "best_vs_random", "ablate_best", "ablate_random")
