"""Tables and figures as files of their own, to go into a paper."""

from collections.abc import Iterable, Iterator

from wordprobe.progress import notice
from wordprobe.report.grids import Grid
from wordprobe.report.latex import as_latex
from wordprobe.report.latex_text import beyond_pdflatex
from wordprobe.storage import as_csv, number_as_text
from wordprobe.study.exhibits import Picture

FORMULA_STARTS = ("=", "+", "-", "@")
NO_FONT = (
    "no installed font has all its characters. Install Noto Sans CJK (on Debian, fonts-noto-cjk), "
    "delete matplotlib's cache of fonts, and run again"
)


def table_files(grids: Iterable[Grid]) -> Iterator[tuple[str, bytes]]:
    files = {f"{grid.slug}.tex": as_latex([grid]) for grid in grids}
    if lacking := beyond_pdflatex("".join(files.values())):
        notice(f"Some tables need XeLaTeX, since pdflatex cannot print {lacking} in your names.")
    return ((name, text.encode()) for name, text in files.items())


def picture_files(pictures: Iterable[Picture]) -> Iterator[tuple[str, bytes]]:
    for picture in pictures:
        yield f"{picture.name}.svg", picture.svg.encode()
        if picture.pdf:
            yield f"{picture.name}.pdf", picture.pdf
        else:
            notice(f"The figure {picture.name} has no PDF: {NO_FONT}.")


def table_as_csv(grid: Grid) -> str:
    """A row for each number, so that its interval and its caveats stay with it."""
    rows = [
        {
            "row": as_text(row.name),
            "column": as_text(column.name),
            **{key: number_as_text(n) for key, n in entry.cell.estimate.model_dump().items()},
            "unit": entry.cell.unit.value,
            "where": entry.where,
            "paper": number_as_text(entry.cell.paper),
            "paper_row": as_text(entry.cell.paper_row),
            "note": "; ".join(entry.cell.notes),
            "cell": entry.cell.id,
            "budget": as_text(grid.label),
        }
        for row in grid.rows
        for column, entry in zip(grid.columns, grid.line(row), strict=True)
        if entry
    ]
    return as_csv(rows)


def as_text(name: str) -> str:
    """A spreadsheet must not take a user's name for a formula."""
    is_formula = name.startswith(FORMULA_STARTS) and not name[1:].isdecimal()
    return f"'{name}" if is_formula else name
