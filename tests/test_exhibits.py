"""Tables and figures, from cells made by hand."""

import re
from dataclasses import replace
from functools import partial
from itertools import combinations

import pytest

from wordprobe.measures.gaps import view as gap_figures
from wordprobe.models.settings import Tokenization
from wordprobe.report import figures
from wordprobe.report import shift as shift_figure
from wordprobe.report.exhibits import Table, Term, View
from wordprobe.report.files import picture_files
from wordprobe.report.grids import Typesetter
from wordprobe.report.latex import as_latex
from wordprobe.report.study import Budget, Cell, in_brief
from wordprobe.scores.intervals import Estimate
from wordprobe.views import leaderboard
from wordprobe.views.listing import VIEWS

TERMS = {"c0": Term("first", "is here"), "absent": Term("second", "is not")}


def grid_of(rows, columns, caption="Caption.", terms=TERMS):
    cell = Cell(table="t", row="", column="", measure="", estimate=Estimate(value=0), origins=())
    cells = [
        replace(cell, row=f"r{r}", column=f"c{c}", estimate=Estimate(value=1000 * r + c))
        for r in range(rows)
        for c in range(columns)
    ]
    table = Table("t", "Title", "row", caption, terms, decimals=1)
    (grid,) = Typesetter(None, [View(tables=(table,))]).grids(cells)
    return grid


def test_a_caption_explains_only_the_columns_that_are_there():
    latex = as_latex([grid_of(2, 2)])
    assert '"first": is here.' in latex and "second" not in latex
    assert '"first" is c0' in latex and r"\label{tab:t}" in latex


def test_no_tables_own_words_rule_out_pdflatex():
    for table in Typesetter(None, VIEWS).tables.values():
        terms = {"c0": Term(str(list(table.terms.values())))}
        words = f"{table.title} {table.corner} {table.caption}"
        assert "XeLaTeX" not in as_latex([grid_of(1, 1, words, terms)]), table.name


def test_a_large_table_is_parted_and_loses_no_cell():
    latex = as_latex([grid_of(31, 41)])
    assert latex.count(r"\begin{table*}") == 3 * 5
    assert all(latex.count(f" {1000 * r + c}.0 ") == 1 for r in range(31) for c in range(41))


def test_without_a_font_there_is_no_pdf_and_the_font_is_named(monkeypatch, capsys):
    monkeypatch.setattr(figures, "WIDE_FONTS", ())
    drawings = {"latin": "words", "chinese": "图书馆"}
    pictures = [
        figures.Drawing(lambda figure: None, text).as_picture(name, "", "")
        for name, text in drawings.items()
    ]
    assert list(dict(picture_files(pictures))) == ["latin.svg", "latin.pdf", "chinese.svg"]
    assert "chinese has no PDF" in (said := capsys.readouterr().err) and "fonts-noto-cjk" in said


def test_a_long_name_widens_the_figure_and_the_pointer_follows():
    def draw(figure):
        figure.set_size_inches(4, 2)
        figure.add_axes((0.5, 0.25, 0.25, 0.5), xlim=(0, 1), ylim=(0, 1)).plot(0, 1, "o")
        figure.text(0.9, 0.5, "a long name " * 5)

    picture = figures.Drawing(draw).as_picture("", "", "")
    width = float(re.search('width="(.*?)pt"', picture.svg)[1]) / 72
    ((x, y, _),) = picture.pointing.spots
    assert width > 6 and (x * width, y) == pytest.approx((2, 0.25), abs=0.01)


@pytest.mark.parametrize("name", ["tuned on more pretraining (whole_word_mlm)", "a_long_id" * 11])
def test_the_shifts_titles_stay_clear_of_each_other(name):
    estimate = Estimate(value=0, low=-1, high=1)
    cell = Cell(table="t", row="", column="", measure="", estimate=estimate, origins=(), layer=1)
    curves = {f"{name}{number}": [cell] for number in range(6)}
    with figures.Drawing(
        partial(shift_figure._draw_shifts, curves, dict.fromkeys(curves, "C0")), "A note."
    )._figure() as figure:
        figure.draw_without_rendering()
        texts = [text for axes in figure.axes for text in (axes.title, axes.xaxis.label)]
        boxes = [text.get_window_extent() for text in texts]
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))


@pytest.mark.parametrize(
    ("sizes", "labels"),
    [
        ([500, 100_000, 300_307, 1_000_000], ["1k", "10k", "100k", "1M"]),
        ([2000, 20_000, 20_078], ["2k", "5k", "10k", "20k"]),
        ([200, 410], ["100", "200"]),
    ],
)
def test_a_learning_curve_has_round_ticks_however_close_its_sizes(sizes, labels):
    def draw(figure):
        figure.subplots().plot(sizes, sizes)
        gap_figures._mark_sizes(figure.axes[0])

    with figures.Drawing(draw)._figure() as figure:
        (least, most), ticks = figure.axes[0].get_xlim(), figure.axes[0].get_xticklabels()
    assert [tick.get_text() for tick in ticks if least < tick.get_position()[0] < most] == labels


@pytest.mark.parametrize("models", [2, 30])
def test_a_legend_ends_above_the_footnote(models):
    def draw(figure):
        axes = figure.subplots(gridspec_kw={"right": 0.7})
        for number in range(models):
            axes.plot(number, label="a model\nwith a note")
        figures.legend_beside(axes)

    with figures.Drawing(draw, "A note. " * 60)._figure() as figure:
        figure.draw_without_rendering()
        legend, (footnote,) = figure.axes[0].get_legend(), figure.texts
        assert legend.get_window_extent().y0 > footnote.get_window_extent().y1
        assert (figure.get_figheight() > 4.8) == (models == 30)


def test_many_budgets_are_said_as_a_range_with_the_worst_share_unknown():
    def budget(amount, unknown):
        fed = Tokenization(tokens="own", start_token=False, unknown_percent=unknown)
        return Budget("", amount, "characters", fed)

    assert list(in_brief([budget(20_000, 0.1), budget(500, 2), budget(900, 1)])) == [
        "500 to 20,000 characters",
        "its own tokens",
        "up to 2.0% of characters unknown",
    ]


@pytest.mark.parametrize(
    ("floor", "said"),
    [(0.4, "None of its lead"), (0.35, "About 50% of its lead"), (0.25, "Its whole lead")],
)
def test_the_leaderboard_says_how_much_of_a_lead_is_the_tokenizers(floor, said):
    columns = ("rank", "bits_with_ngrams", "floor_bits")
    blank = Cell(table="leaderboard", row="", column="", measure="", origins=())
    cells = [
        replace(
            blank, row=name, row_label=name, column=c, estimate=Estimate(value=v, low=v, high=v)
        )
        for name, values in {"a": (1, 0.1, floor), "b": (2, 0.2, 0.4)}.items()
        for c, v in zip(columns, values, strict=True)
    ]
    assert said in leaderboard._winner("news", cells[::3], cells)
