"""What a page needs to answer the pointer on a figure, read off the figure as it was drawn.

Places are shares of the figure's width and height, from its top left corner.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np


class Spot(NamedTuple):
    """A point of a curve, or the top of a bar."""

    x: float
    y: float
    text: str


class HeatMap(NamedTuple):
    """Layers from the top, and heads from the left."""

    box: tuple[float, float, float, float]  # left, top, right, bottom
    title: str
    values: list[list[str]]


class Key(NamedTuple):
    """An entry of a legend."""

    label: str
    colour: str
    line: str  # as CSS names it, or `block` or `ring`


@dataclass(frozen=True)
class Pointing:
    spots: list[Spot]
    heat_maps: list[HeatMap]
    legend: list[Key]

    @classmethod
    def of(cls, figure: Any, page: Any) -> "Pointing":
        """`page` is the box, in inches, that the figure is saved with."""

        def place(axes: Any, x: float, y: float) -> tuple[float, float]:
            across, up = (axes.transData - figure.dpi_scale_trans).transform((x, y))
            return round((across - page.x0) / page.width, 4), round((page.y1 - up) / page.height, 4)

        points = ((axes, p) for axes in figure.axes for p in (*_points(axes), *_bars(axes)))
        return cls(
            [Spot(*place(axes, x, y), text) for axes, (x, y, text) in points],
            [_heat_map(axes, image, place) for axes in figure.axes for image in axes.images],
            list(dict.fromkeys(key for axes in figure.axes for key in _legend(axes))),
        )


def _points(axes: Any) -> Iterator[Spot]:
    for line in axes.lines:
        if line.get_marker() != "None":
            for x, y in line.get_xydata():
                yield from _spot(axes, line.get_label(), x, y)


def _bars(axes: Any) -> Iterator[Spot]:
    ticks = axes.get_xticks() if axes.containers else []
    for bars in axes.containers:
        for bar in bars:
            x = bar.get_center()[0]
            group = ticks[np.abs(ticks - x).argmin()]
            yield from _spot(axes, bars.get_label(), x, bar.get_height(), group)


def _spot(axes: Any, label: str, x: float, y: float, group: float | None = None) -> Iterator[Spot]:
    """In the axes' own units, unless it lies outside them."""
    if np.isfinite([x, y]).all() and axes.viewLim.contains(x, y):
        series = axes.get_title() if label.startswith("_") else label  # matplotlib's for "none"
        readings = (_reading(axes.xaxis, x if group is None else group), _reading(axes.yaxis, y))
        yield Spot(x, y, "\n".join(filter(None, [series, *readings])))


def _reading(axis: Any, value: float) -> str:
    """The axis's name and the value, or the words that stand there in place of a number."""
    from matplotlib.ticker import FuncFormatter

    formatter = axis.get_major_formatter()
    words = formatter(value) if isinstance(formatter, FuncFormatter) else ""
    number = f"{value:,.0f}" if value == round(value) else f"{value:.4g}"
    return ": ".join(filter(None, [axis.get_label_text(), words or number]))


def _heat_map(axes: Any, image: Any, place: Callable[..., tuple[float, float]]) -> HeatMap:
    left, right, bottom, top = image.get_extent()
    values = [[f"{value:.1f}%" for value in row] for row in image.get_array().filled(np.nan)]
    box = (*place(axes, left, top), *place(axes, right, bottom))
    return HeatMap(box, axes.get_title().partition("\n")[0], values)


def _legend(axes: Any) -> Iterator[Key]:
    from matplotlib.colors import to_hex
    from matplotlib.lines import Line2D

    if axes.get_legend():
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True):
            if isinstance(handle, Line2D):
                line = {"-": "solid", ":": "dotted"}.get(str(handle.get_linestyle()), "dashed")
                yield Key(label, to_hex(handle.get_color()), line)
            else:
                shape = handle[0] if isinstance(handle, tuple) else handle  # a group of bars
                fills = np.reshape(shape.get_facecolor(), (-1, 4))
                yield (
                    Key(label, to_hex(fills[0]), "block") if len(fills) else Key(label, "", "ring")
                )
