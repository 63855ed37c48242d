"""The change in F1 from one model to another, each at its best layer."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import mean, stdev

import numpy as np

from wordprobe.analyses.probe.cells import probes_of
from wordprobe.analyses.probe.results import ProbeResult
from wordprobe.config import BASE
from wordprobe.intervals import Estimate
from wordprobe.study.cells import NO_CHANGE, Cell, Origin, Unit
from wordprobe.study.study import Study


def delta_cells(study: Study, table: str, row: str, model: str, reference: str) -> Iterator[Cell]:
    """The mean change over the corpora on which both were probed; from the base, its spread too."""
    pairs = paired_origins(study, model, reference)
    if not pairs:
        return
    results = study.results("probe", ProbeResult)
    changes = [results[a].best_replicates() - results[b].best_replicates() for a, b in pairs]
    change = Estimate.of(np.mean(changes, axis=0))
    delta = Cell(
        table=table,
        row=row,
        column="delta",
        measure="delta",
        unit=Unit.CHANGE,
        model=model,
        estimate=change,
        origins=tuple(origin for pair in pairs for origin in pair),
    )
    notes = study.caveats(model) if change.sign else (*study.caveats(model), NO_CHANGE)
    yield replace(delta, notes=notes, is_headline=True)
    by_run = list(zip(*(results[origin].best_by_run() for origin, _ in pairs), strict=True))
    if reference == BASE and len(by_run) > 1:
        spread = Estimate(value=stdev(map(mean, by_run)))
        yield replace(
            delta, table="spread", measure="delta_spread", unit=Unit.POINTS, estimate=spread
        )


def paired_origins(study: Study, model: str, reference: str) -> list[tuple[Origin, Origin]]:
    pairs = ((origin, origin._replace(model=reference)) for origin in probes_of(study, model))
    return [pair for pair in pairs if study.has(pair[1])]
