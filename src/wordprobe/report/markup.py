"""The tables as Markdown and as LaTeX. Users' words stay words in both."""

import re

from wordprobe.report.grids import Entry, Grid

LEGEND = "Square brackets hold 95% intervals, over the sample scored unless more is said."
PAPER_LEGEND = " Round ones hold the values of Wang, Cui and Zhang (2020)."
LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "†": r"\dag{}",
    "‡": r"\ddag{}",
    "§": r"\S{}",
    "¶": r"\P{}",
    "≈": r"$\approx$",
    "\n": " ",
}


def as_markdown(grids: list[Grid]) -> str:
    def escape(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&#$~]", r"\\\g<0>", text.replace("\n", " "))

    parts = []
    for grid in grids:
        rows = [[escape(name) for name in grid.header], ["---:"] * len(grid.header)]
        rows += [[escape(label), *(" ".join(_parts(e)) for e in row)] for label, row in grid.rows]
        table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        parts.append(f"## {escape(grid.title)}\n\n{table}\n\n{escape(_caption(grid))}\n")
    return "\n".join(parts)


def as_latex(grids: list[Grid]) -> str:
    def escape(text: str) -> str:
        return text.translate(str.maketrans(LATEX))

    def stack(entry: Entry | None) -> str:
        first, *rest = [escape(part) for part in _parts(entry)] or [""]
        lines = [first, *(rf"{{\tiny {part}}}" for part in rest)]
        return r"\shortstack[r]{" + r"\\".join(lines) + "}"

    parts = [r"% Needs \usepackage{booktabs,adjustbox}."]
    for grid in grids:
        parts += [
            r"\begin{table}[ht]\centering\small",
            r"\begin{adjustbox}{max width=\linewidth,max totalheight=0.75\textheight}",
            rf"\begin{{tabular}}{{l{'r' * (len(grid.header) - 1)}}}\toprule",
            " & ".join(map(escape, grid.header)) + r" \\ \midrule",
            *(" & ".join([escape(label), *map(stack, row)]) + r" \\" for label, row in grid.rows),
            r"\bottomrule\end{tabular}\end{adjustbox}",
            rf"\caption{{{escape(f'{grid.name}. {_caption(grid)}')}}}",
            rf"\label{{tab:{grid.slug}}}",
            "\\end{table}\n",
        ]
    return "\n".join(parts)


def _parts(entry: Entry | None) -> list[str]:
    if entry is None or not entry.value:
        return []
    parts = [f"{entry.value}{entry.marks} {entry.where}".strip()]
    if entry.interval:
        parts.append(f"[{entry.interval}]")
    if entry.paper:
        parts.append(f"({entry.paper})")
    return parts


def _caption(grid: Grid) -> str:
    return f"{grid.caption} {LEGEND}{PAPER_LEGEND if grid.has_paper else ''}"
