"""Cells, tables and figures as files: `cells.csv`, Markdown, and what goes into a paper."""

import csv
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from wordprobe.errors import WordprobeError
from wordprobe.progress import notice
from wordprobe.report.exhibits import Picture
from wordprobe.report.grids import Entry, Grid, explanation, footnote
from wordprobe.report.latex import as_latex, beyond_pdflatex
from wordprobe.report.study import Cell, Study
from wordprobe.scores.scores import MEAN_BITS
from wordprobe.storage import Row, as_csv, number_as_text

CELLS_FORMAT = 2
SAMPLE = "the sentences or examples scored"
FORMULA_STARTS = ("=", "+", "-", "@")
NO_FONT = (
    "no installed font has all its characters. Install Noto Sans CJK (on Debian, fonts-noto-cjk), "
    "and run again"
)


def cell_row(study: Study, cell: Cell, fingerprint: str) -> Row:
    """A cell as a row of cells.csv."""
    return {
        "cell": cell.id,
        "table": cell.table,
        "row": cell.full_row,
        "column": cell.column,
        "value": number_as_text(cell.estimate.value),
        "low": number_as_text(cell.estimate.low),
        "high": number_as_text(cell.estimate.high),
        "paper": number_as_text(cell.paper),
        "stand_in": as_text(study.stand_ins(cell.origins)),
        "fingerprint": fingerprint,
        "layer": " ".join(map(str, cell.layers)),
        "head": str(cell.head or ""),
        "note": "; ".join(cell.notes),
        "budget": as_text(study.budget(cell.origins)),
        "format": str(CELLS_FORMAT),
        "model": cell.model,
        "corpus": cell.corpus,
        "measure": cell.measure,
        "unit": cell.unit.value,
        "interval_covers": (cell.covers or SAMPLE) if cell.estimate.low is not None else "",
    }


def headline(cells: list[Cell]) -> dict[str, Any]:
    """The few numbers, with their bounds, for `dvc exp show` and the study's MLflow run."""
    summary: dict[str, Any] = {}
    for cell in cells:
        if cell.is_headline and cell.layer is None and cell.estimate.value is not None:
            row = summary.setdefault(cell.table, {}).setdefault(cell.full_row, {})
            for name, number in cell.estimate:
                key = cell.column if name == "value" else f"{cell.column}_{name}"
                if number is not None:
                    row[key] = round(number, 3 if cell.unit in MEAN_BITS else 2)
            if cell.best_layers:
                row[f"{cell.column}_layer"] = cell.best_layers[0]
    return summary


def read_rows(path: Path) -> dict[str, Row]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            listed = list(csv.DictReader(file, restkey="surplus"))
        rows = {row["cell"]: row for row in listed}
    except (OSError, KeyError, UnicodeError, csv.Error):
        raise WordprobeError(f"{path} is missing or damaged. Run `dvc repro`.") from None
    if len(rows) != len(listed):
        raise WordprobeError(f"{path} was edited: it holds a cell twice. Run `dvc repro`.")
    return rows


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


def as_markdown(grids: list[Grid], in_full: dict[str, list[str]]) -> str:
    parts = list(map(_table, grids))
    for title, lines in in_full.items():
        if lines:
            parts.append(
                f"## {title}\n\n" + "".join(f"- {escape_markdown(line)}\n" for line in lines)
            )
    return "\n".join(parts)


def _table(grid: Grid) -> str:
    header = [grid.table.corner, *(column.name for column in grid.columns)]
    rows = [list(map(escape_markdown, header)), ["---:"] * len(header)]
    rows += [[escape_markdown(row.name), *map(_entry, grid.line(row))] for row in grid.rows]
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    parts = (f"{grid.table.caption} {footnote(grid)}", explanation(grid))
    caption, more = map(escape_markdown, parts)
    caption += f"\n\n<details><summary>Details</summary>{more}</details>"
    return f"## {escape_markdown(grid.title)}\n\n{table}\n\n{caption}\n"


def _entry(entry: Entry | None) -> str:
    if entry is None or not entry.value:
        return escape_markdown(entry.marks) if entry else ""
    value = f"**{entry.value}**" if entry.is_bold else entry.value
    interval, paper = entry.interval and f"[{entry.interval}]", entry.paper and f"({entry.paper})"
    return " ".join(
        filter(None, [value + escape_markdown(entry.marks), entry.where, interval, paper])
    )


def escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&#$~]", r"\\\g<0>", text.replace("\n", " "))
