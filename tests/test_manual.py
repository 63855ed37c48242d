"""The manual's figures are those of the published cells, and its links lead somewhere."""

import importlib
import re
import sys

import pytest
import toy

sys.path.append(str(toy.ROOT / "docs"))
fill = importlib.import_module("fill")

each_page = pytest.mark.parametrize("page", fill.PAGES, ids=lambda page: page.name)


def test_every_table_stands_once_and_as_the_cells_have_it():
    tables, pages = fill.tables(), [page.read_text() for page in fill.PAGES]
    assert sorted(name for page in pages for name in fill.TABLE.findall(page)) == sorted(tables)
    for page in pages:
        assert page == fill.filled(page, tables), "Run `make docs`."


def test_figures_are_written_with_their_signs_and_intervals():
    cell = fill.Cell(-0.004, -1.236, 0.5, None, "", "", "")
    assert fill.written(cell, 2, "+") == "−0.00 (−1.24 to +0.50)"  # so a bound keeps its side
    assert fill.written(20078.0, 0) == "20,078"


@each_page
def test_links_lead_to_a_file_and_a_heading(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_git_keeps_only_the_figures_that_are_shown_and_no_page_quotes_the_excess():
    text = "".join(page.read_text() for page in fill.PAGES)
    shown = {f"{record}.{name}.svg" for record, name in fill.FIGURE.findall(text)}
    assert shown == {path.name for path in toy.ROOT.glob("docs/figures/*")}
    assert not list(toy.ROOT.glob("replication/**/*.svg"))
    assert "knockout/" not in (toy.ROOT / "docs/tables.jinja").read_text()
