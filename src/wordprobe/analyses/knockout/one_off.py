"""Knockout on any file, as a table."""

from typing import TYPE_CHECKING

from wordprobe.analyses.knockout.results import KnockoutResult

if TYPE_CHECKING:
    import pandas


def window_table(result: KnockoutResult) -> "pandas.DataFrame":
    import pandas

    rows = []
    for window in result.windows:
        row = {
            "first_layer": window.first_layer,
            "last_layer": window.last_layer,
            "within": window.within.value,
            "across": window.across.value,
            "excess": window.excess.value,
            "low": window.excess.low,
            "high": window.excess.high,
            "shuffled": window.shuffled.value,
        }
        for name in ("shuffled", "within", "across"):
            estimate = getattr(window, name)
            row |= {f"{name}_low": estimate.low, f"{name}_high": estimate.high}
        rows.append(row | {"intact": result.intact.value})
    table = pandas.DataFrame(rows, dtype=float).astype({"first_layer": int, "last_layer": int})
    return table.assign(masked=result.masked, raw_characters=result.raw_characters)
