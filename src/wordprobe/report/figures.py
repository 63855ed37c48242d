"""What all figures share. In SVG text stays text, so Chinese needs no font in matplotlib."""

import io
import re
import textwrap
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from wordprobe.jobs import Origin
from wordprobe.keys import BASE
from wordprobe.report.exhibits import Picture
from wordprobe.report.pointing import Pointing
from wordprobe.report.study import NO_CHANGE, Cell, Study, grouped
from wordprobe.scores.intervals import EMPTY, Estimate
from wordprobe.storage import Floats

if TYPE_CHECKING:
    import matplotlib.figure
    from matplotlib.transforms import Bbox

Figure: TypeAlias = "matplotlib.figure.Figure"
STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "wordprobe",
    "pdf.fonttype": 42,  # TrueType, which publishers ask for
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
METADATA: Any = {
    "svg": {"Date": None, "Creator": None},
    "pdf": {"CreationDate": None, "Creator": None, "Producer": None},
}
FOOTNOTE_INCHES = 0.8
MISSING_GLYPH = "Glyph .* missing from font"
WIDE_FONTS = (
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "PingFang SC", "Microsoft YaHei"),
    *("WenQuanYi Zen Hei", "Noto Sans Thai"),
)
GROUP_WIDTH = 0.8
# More than ten colours cannot be told apart, so further models differ in their lines.
PENS = [("o-", "black"), *product(["o-", "s--", "^:"], [f"C{number}" for number in range(10)])]


@dataclass(frozen=True)
class Drawing:
    draw: Callable[[Figure], None]
    label: str = ""  # the sizes of the data and its substitutes, which must travel with the file
    notes: str = ""

    def as_svg(self) -> str:
        with self._figure() as figure:
            return _saved(figure, "svg", _page(figure))[0].decode()

    def as_picture(
        self, name: str, title: str, caption: str, *, model: str = "", corpus: str = ""
    ) -> Picture:
        with self._figure() as figure:
            page = _page(figure)
            svg, has_all_glyphs = _saved(figure, "svg", page)
            pointing = Pointing.of(figure, page)
            pdf = _saved(figure, "pdf", page)[0] if has_all_glyphs else _pdf_in_wide_fonts(figure)
            if pdf is None and _list_new_fonts():
                pdf = _pdf_in_wide_fonts(figure)
            return Picture(
                name=name,
                title=title,
                caption=caption,
                svg=svg.decode(),
                pointing=pointing,
                pdf=pdf,
                model=model,
                corpus=corpus,
                notes=self.notes,
            )

    @contextmanager
    def _figure(self) -> Iterator[Figure]:
        import matplotlib.figure  # every command loads the views, and few draw

        with matplotlib.rc_context(STYLE):
            figure = matplotlib.figure.Figure()
            self.draw(figure)
            if lines := textwrap.wrap(f"{self.label} {self.notes}".strip(), 165):
                figure.subplots_adjust(bottom=(0.55 + 0.14 * len(lines)) / figure.get_figheight())
                figure.text(
                    0.01, 0.01, "\n".join(lines), fontsize=7.5, color="0.35", gid="footnote"
                )
            yield figure


@dataclass(frozen=True)
class Chart:
    """A figure for each model and corpus that has values in these tables, from those cells."""

    name: str
    title: str
    caption: str
    tables: tuple[str, ...]
    draw: Callable[[Study, list[Cell], Figure], None]

    def __call__(self, study: Study, cells: list[Cell]) -> Iterator[Picture]:
        own = grouped((c for c in cells if c.table in self.tables), lambda c: (c.model, c.corpus))
        for (model, corpus), shown in own.items():
            if any(cell.estimate.value is not None for cell in shown):
                drawing = Drawing(partial(self.draw, study, shown), *footnote(study, shown))
                name = picture_name(Origin(self.name, model=model, corpus=corpus))
                title = f"{self.title}: {study.name(model)}, {study.corpus_name(corpus)}"
                yield drawing.as_picture(name, title, self.caption, model=model, corpus=corpus)


def footnote(study: Study, cells: list[Cell]) -> tuple[str, str]:
    """A drawing's label and notes."""
    notes = dict.fromkeys(n for cell in cells for n in cell.notes if n != NO_CHANGE)
    return study.label(cells), " ".join(f"Note: {note}." for note in notes)


def panels(figure: Figure, height: float, columns: int = 1, **spacing: float) -> Any:
    """A row of axes across the page."""
    figure.set_size_inches(10, height)
    usual = {"left": 0.08, "right": 0.98, "top": 0.92, "wspace": 0.25}
    return figure.subplots(1, columns, squeeze=False, gridspec_kw=usual | spacing)[0]


def pen_of(study: Study, model: str) -> tuple[str, str]:
    """A model's line and colour, which are the same in every figure."""
    params = study.params
    models = [BASE, *params.further_models, *params.tasks, *params.controls]
    return PENS[models.index(model) % len(PENS)] if model in models else ("o-", "0.5")


def colour_of(study: Study, cells: list[Cell]) -> str:
    return pen_of(study, cells[0].model)[1]


def printable(text: str) -> str:
    return "".join(character if character.isprintable() else "·" for character in text)


def picture_name(origin: Origin) -> str:
    return f"{origin.kind}_{'-'.join(origin.arguments)}"  # no id has a hyphen


def _page(figure: Figure) -> "Bbox":
    """The figure's own frame, in inches, and wider if a long name reaches past it."""
    from matplotlib.transforms import Bbox

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", MISSING_GLYPH)
        return Bbox.union([figure.bbox_inches, figure.get_tightbbox().padded(0.02)])


def _saved(figure: Figure, kind: str, page: "Bbox") -> tuple[bytes, bool]:
    """The file, and whether the figure's fonts have all its characters."""
    file = io.BytesIO()
    with warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", MISSING_GLYPH)
        figure.savefig(file, format=kind, metadata=METADATA[kind], bbox_inches=page)
    return file.getvalue(), not any(re.match(MISSING_GLYPH, str(w.message)) for w in caught)


def _pdf_in_wide_fonts(figure: Figure) -> bytes | None:
    """A PDF embeds its fonts, so it would show a box for any character that none of them has."""
    import matplotlib
    from matplotlib.font_manager import fontManager
    from matplotlib.text import Text

    installed = [name for name in WIDE_FONTS if name in fontManager.get_font_names()]
    for text in figure.findobj(Text):
        text.set_fontfamily(["DejaVu Sans", *installed])
    with matplotlib.rc_context({"pdf.fonttype": 3}):  # which any kind of font can be made
        pdf, has_all_glyphs = _saved(figure, "pdf", _page(figure))
    return pdf if has_all_glyphs else None


def _list_new_fonts() -> bool:
    """Tell matplotlib of fonts installed since it cached its list, and say if there were any."""
    from matplotlib.font_manager import findSystemFonts, fontManager

    listed = [font.fname for font in fontManager.ttflist]
    for path in sorted(set(findSystemFonts()) - set(listed)):
        with suppress(OSError, RuntimeError):  # such as a font of bitmaps
            fontManager.addfont(path)
    return len(fontManager.ttflist) > len(listed)


def values_and_bounds(estimates: list[Estimate]) -> Floats:
    """[3, estimates]: the values, lows and highs, with NaN for what is empty."""
    return np.array([(e.value, e.low, e.high) for e in estimates], dtype=float).reshape(-1, 3).T


def legend_beside(axes: Any) -> None:
    """A legend on the right. The figure grows with it, so that it ends above the footnote."""
    legend = axes.legend(loc="upper left", bbox_to_anchor=(1.02, 1), frameon=False, fontsize=8)
    figure = axes.figure
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", MISSING_GLYPH)
        inches = legend.get_window_extent().height / figure.dpi + FOOTNOTE_INCHES
    figure.set_figheight(max(figure.get_figheight(), inches / axes.get_position().y1))


def whole_ticks(axis: Any, most: int) -> None:
    axis.get_major_locator().set_params(nbins=most, integer=True, steps=range(1, 11))


def draw_bars(
    axes: Any, groups: Mapping[Any, str], series: Mapping[tuple[str, str], Mapping[Any, Cell]]
) -> None:
    """`groups` has their labels, and `series` a cell for each group, by its label and colour."""
    width, centres = GROUP_WIDTH / len(series), np.arange(len(groups))
    for number, ((label, colour), cells) in enumerate(series.items()):
        estimates = [cells[group].estimate if group in cells else EMPTY for group in groups]
        values, low, high = values_and_bounds(estimates)
        places = centres + (number - (len(series) - 1) / 2) * width
        axes.bar(places, values, width * 0.9, color=colour, alpha=0.6, label=label)
        axes.vlines(places, low, high, color="black", lw=1)
    axes.axhline(0, color="0.4", lw=0.8)
    axes.set_xticks(centres, list(groups.values()))
    axes.set_xlim(-0.6, len(groups) - 0.4)
    axes.margins(y=0.2)  # room for the legend
    axes.legend(frameon=False, fontsize=8, loc="upper center", ncols=len(series))


class Svg(str):
    """The text of an SVG file, which Jupyter displays as a picture."""

    def _repr_svg_(self) -> str:
        return str(self)

    def save(self, path: str | Path) -> None:
        Path(path).write_bytes(self.encode())

    def __repr__(self) -> str:  # or a dict of pictures would print pages of markup
        return f"<SVG of {len(self):,} characters>"


def draw_curve(axes: Any, cells: list[Cell], label: str, colour: str, line: str = "o-") -> None:
    """A line through the values, over layers or sizes, in the band of their intervals."""
    places = [cell.layers[0] if cell.size is None else cell.size for cell in cells]
    values, low, high = values_and_bounds([cell.estimate for cell in cells])
    axes.plot(places, values, line, ms=3, lw=1.3, color=colour, label=label)
    axes.fill_between(places, low, high, color=colour, alpha=0.15, lw=0)
    is_empty = np.isnan([np.nan, *low, np.nan])
    is_alone = ~is_empty[1:-1] & is_empty[:-2] & is_empty[2:]  # a band there would have no width
    if is_alone.any():
        axes.vlines(*(np.array(a)[is_alone] for a in (places, low, high)), color=colour, alpha=0.4)
