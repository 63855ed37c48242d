"""The gap probe on any files, as a table."""

from typing import TYPE_CHECKING

from wordprobe.analyses.gaps.results import GapResult
from wordprobe.scores.intervals import Estimate

if TYPE_CHECKING:
    import pandas


def score_table(result: GapResult) -> "pandas.DataFrame":
    import pandas

    rows = []
    for layer in result.full.layers:
        found = {name: Estimate.of(r) for name, r in result.measures(result.full, layer).items()}
        beyond = found["bits_beyond_ngrams"]
        rows.append(
            {"layer": layer}
            | {name: estimate.value for name, estimate in found.items()}
            | {"low": found["f1"].low, "high": found["f1"].high}
            | {"beyond_low": beyond.low, "beyond_high": beyond.high}
            | {"best": layer == result.best_layer}
        )
    return pandas.DataFrame(rows)


def describe_floors(result: GapResult) -> str:
    floors = {
        name: scores
        for name, scores in result.full.floors.items()
        if name != "tokenizer" or not result.by_character
    }
    listed = (f"{name} {s.f1:.2f} ({result.bits(s)[0]:.3f} bits)" for name, s in floors.items())
    return f"Floors: {', '.join(listed)}."
