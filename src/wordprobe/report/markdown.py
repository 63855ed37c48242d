"""The tables as Markdown. Users' words stay words."""

import re

from wordprobe.report.captions import identifiers, whole_caption
from wordprobe.report.entries import Entry
from wordprobe.report.grids import Grid


def as_markdown(grids: list[Grid], in_full: dict[str, list[str]]) -> str:
    parts = list(map(_table, grids))
    for title, lines in in_full.items():
        if lines:
            parts.append(f"## {title}\n\n" + "".join(f"- {_escape(line)}\n" for line in lines))
    return "\n".join(parts)


def _table(grid: Grid) -> str:
    header = [grid.table.corner, *(column.name for column in grid.columns)]
    rows = [list(map(_escape, header)), ["---:"] * len(header)]
    rows += [[_escape(row.name), *map(_entry, grid.line(row))] for row in grid.rows]
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    caption = _escape(f"{whole_caption(grid)} {identifiers(grid)}")
    return f"## {_escape(grid.title)}\n\n{table}\n\n{caption}\n"


def _entry(entry: Entry | None) -> str:
    if entry is None or not entry.value:
        return ""
    value = f"**{entry.value}**" if entry.is_highest else entry.value
    interval, paper = entry.interval and f"[{entry.interval}]", entry.paper and f"({entry.paper})"
    return " ".join(filter(None, [value + _escape(entry.marks), entry.where, interval, paper]))


def _escape(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&#$~]", r"\\\g<0>", text.replace("\n", " "))
