"""The arithmetic of the probe's cells, in whichever table they stand."""

from wordprobe.analyses.probe.paired import mean_layers
from wordprobe.analyses.probe.results import ProbeResult
from wordprobe.study.cells import Cell, Origin
from wordprobe.study.workings import Difference, Sheet, Working


def f1_from_counts(sheet: Sheet, cell: Cell) -> str:
    runs = sheet.study.result(cell.origins[0], ProbeResult).runs
    counts = (run.counts[run.best_layer if cell.layer is None else cell.layer] for run in runs)
    shares = [f"2 × {sum(c.twice_correct) // 2:,} / {sum(c.gold_and_predicted):,}" for c in counts]
    mean = "the mean over seeds or draws of " if len(runs) > 1 else ""
    return (
        "F1 is twice the words that were found, over the true and the predicted words together: "
        f"{mean}{', '.join(shares)}"
    )


def behind(sheet: Sheet, cell: Cell) -> Difference:
    (best,) = sheet.study.result(cell.origins[0], ProbeResult).best_layers
    return sheet.in_row(cell, cell.column, str(best), table="probe")


def f1_or_delta(sheet: Sheet, cell: Cell) -> Working:
    if cell.column != "delta":
        return f1_from_counts(sheet, cell)

    def best(origin: Origin) -> Cell:
        return sheet.measured("best_f1", origin)

    return Difference([*map(best, cell.origins[::2])], [*map(best, cell.origins[1::2])])


def shift(sheet: Sheet, cell: Cell) -> Difference:
    depth = sheet.study.result(cell.origins[0], ProbeResult).depth
    layers = cell.layers or mean_layers(depth)[cell.column]

    def scores(origins: tuple[Origin, ...]) -> list[Cell]:
        return [sheet.at("layers", f"{o.model}/{o.corpus}", n) for o in origins for n in layers]

    return Difference(scores(cell.origins[::2]), scores(cell.origins[1::2]))
