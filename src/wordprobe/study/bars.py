"""A figure's panel of grouped bars, each with its interval."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from wordprobe.scores.intervals import Estimate
from wordprobe.study.figures import values_and_bounds

GROUP_WIDTH = 0.8


def draw_bars(
    axes: Any, groups: list[str], series: Mapping[tuple[str, str], list[Estimate]]
) -> None:
    """`series` has an estimate for each group, by its label and its colour."""
    width, centres = GROUP_WIDTH / len(series), np.arange(len(groups))
    for number, ((label, colour), estimates) in enumerate(series.items()):
        values, low, high = values_and_bounds(estimates)
        places = centres + (number - (len(series) - 1) / 2) * width
        axes.bar(places, values, width * 0.9, color=colour, label=label)
        axes.vlines(places, low, high, color="black", lw=1)
    axes.axhline(0, color="0.4", lw=0.8)
    axes.set_xticks(centres, groups)
    axes.set_xlim(-0.6, len(groups) - 0.4)
    axes.margins(y=0.2)  # room for the legend
    axes.legend(frameon=False, fontsize=8, loc="upper center", ncols=len(series))
