"""The tables and figures in a paper, and the arithmetic that the report shows."""

import re
from contextlib import chdir
from statistics import mean

import pytest
import toy
from matplotlib.font_manager import fontManager
from test_exhibits import grid_of

from wordprobe.project.pipeline import Project
from wordprobe.report.figures import Drawing
from wordprobe.report.files import table_files
from wordprobe.report.grids import Typesetter
from wordprobe.report.study import CellIndex, Difference
from wordprobe.views.listing import VIEWS, make_cells

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("report")]


def compiled(folder, body, options=""):
    """The text of the PDF. LaTeX must find that all fits, and that no label is used twice."""
    packages = r"\usepackage{booktabs,adjustbox,CJKutf8,graphicx}"
    document = rf"\documentclass[{options}]{{article}}{packages}\begin{{document}}"
    (folder / "paper.tex").write_text("\n".join([document, *body, r"\end{document}"]))
    for _ in range(2):
        toy.shell(folder, "pdflatex", "-interaction=batchmode", "-halt-on-error", "paper.tex")
    log = (folder / "paper.log").read_text(errors="replace")
    assert not re.findall("(?:Float too large|multiply defined|undefined|Overfull .vbox).*", log)
    assert all(float(points) < 30 for points in re.findall(r"Overfull .hbox \((.*?)pt", log))
    return toy.shell(folder, "pdftotext", "paper.pdf", "-")


@pytest.mark.parametrize("columns", ["onecolumn", "twocolumn"])
def test_every_table_and_figure_compiles(crowded, tmp_path, columns):
    tables = sorted(crowded.glob("metrics/tables/*.tex"))
    figures = sorted(crowded.glob("metrics/figures/*.svg"))
    body = [rf"\input{{{path}}}See \ref{{tab:{path.stem}}}.\clearpage" for path in tables]
    graphics = (rf"\includegraphics[width=\linewidth]{{{p.with_suffix('.pdf')}}}" for p in figures)
    body += [rf"\begin{{figure*}}{graphic}\end{{figure*}}\clearpage" for graphic in graphics]
    text = compiled(tmp_path, body, columns)
    assert {re.match("new_words|[a-z]+", path.stem)[0] for path in tables} == {
        row["table"] for row in toy.cells(crowded).values()
    }
    value = float(toy.cells(crowded)["reprobe/pos/toy"]["value"])
    assert f"{value:.2f}" in text and "[猫] & <i>100%" in text and "\nbase\n" not in text


def test_the_released_file_of_all_tables_compiles(reproduced, tmp_path):
    metrics = reproduced[0] / "metrics"
    (tmp_path / "tables.tex").write_bytes((metrics / "tables.tex").read_bytes())
    assert "Word F1 after fine-tuning" in compiled(tmp_path, [r"\input{tables}"])
    assert "## Table 4. Word F1 after fine-tuning" in (metrics / "tables.md").read_text()


def test_the_example_in_the_docs_compiles(reproduced, tmp_path):
    page = (toy.ROOT / "docs/tutorial.md").read_text()
    (tmp_path / "paper.tex").write_text(re.search("(?s)```latex\n(.*?)```", page)[1])
    (tmp_path / "metrics").symlink_to(reproduced[0] / "metrics")
    toy.shell(tmp_path, "pdflatex", "-interaction=batchmode", "-halt-on-error", "paper.tex")
    text = toy.shell(tmp_path, "pdftotext", "paper.pdf", "-")
    assert "Word F1 after fine-tuning" in text and "change in F1" in text


@pytest.mark.parametrize(
    ("name", "lacking"),
    [('Wałęsa «toy» 鲁迅 "a--b"', ""), ("朱镕基", "镕"), ("臺 Nguyễn β", "臺ễβ")],
)
def test_a_name_is_printed_whole_or_pdflatex_is_ruled_out(name, lacking, tmp_path, capsys):
    ((_, table),) = table_files([grid_of(1, 1, name)])
    needs, _, body = table.decode().removeprefix("% Needs ").partition(".\n")
    packages = needs.partition(", and")[0]
    document = rf"\documentclass{{article}}{packages}\begin{{document}}{body}\end{{document}}"
    (tmp_path / "paper.tex").write_text(document)
    command = ("pdflatex", "-interaction=batchmode", "-halt-on-error", "paper.tex")
    toy.shell(tmp_path, *command, status=int(bool(lacking)))
    if lacking:
        assert f"that have {lacking}:" in needs and f"print {lacking} " in capsys.readouterr().err
    else:
        assert "Missing character" not in (tmp_path / "paper.log").read_text(errors="replace")
        assert "``a-{}-b''" in body


def test_a_figure_with_chinese_embeds_a_font_that_has_it(crowded):
    figures = crowded / "metrics/figures"
    assert re.search(
        r"NotoSansCJK\S* +Type 3 +\S+ +yes", toy.shell(figures, "pdffonts", "cases.pdf")
    )


def test_a_font_that_was_installed_after_matplotlib_listed_them_is_found(monkeypatch):
    own = [font for font in fontManager.ttflist if "mpl-data" in font.fname]
    monkeypatch.setattr(fontManager, "ttflist", own)
    picture = Drawing(lambda figure: None, "图书馆").as_picture("chinese", "", "")
    assert picture.pdf and b"NotoSansCJK" in picture.pdf


def test_each_sum_that_is_shown_gives_its_cell(crowded):
    with chdir(crowded):
        study = Project.load().study()
        cells = make_cells(study)
        index, tables, checked = CellIndex(study, cells), Typesetter(study, VIEWS).tables, set()
        cells = [cell for cell in cells if cell.estimate.value is not None]
        for cell in cells:
            derivation = tables[cell.table].derivation and tables[cell.table].derivation(
                index, cell
            )
            if isinstance(derivation, Difference):
                sides = (derivation.first, derivation.second)
                first, second = (mean(c.estimate.value for c in side) for side in sides)
                found = first - second
            elif derivation and cell.table == "tokens":
                part, whole = map(float, derivation.replace(",", "").split(" of "))
                found = 100 * part / whole
            elif derivation:
                shares = re.findall(r"2 × (\d+) / (\d+)", re.sub(r",(?=\d)", "", derivation))
                found = mean(200 * int(right) / int(total) for right, total in shares)
            else:
                continue
            assert found == pytest.approx(cell.estimate.value, abs=1e-6), cell.id
            checked.add(cell.table)
    # Of these, the study has no difference: its raw text is too short, and it has no control task.
    lacking = {"induced", "beyond"}
    assert checked == {cell.table for cell in cells if tables[cell.table].derivation} - lacking
    assert len(checked) > 15
