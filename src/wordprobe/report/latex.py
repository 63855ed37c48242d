"""The tables as LaTeX floats, for a page of one or two columns. Users' words stay words."""

import re
import textwrap
from collections.abc import Iterator

from wordprobe.report.grids import Entry, Grid, explanation, footnote

MOST_ROWS = 15
NARROW = 3  # the most columns of numbers that fit a page's single column
HEADING_WIDTH = 12
CHINESE = re.compile("[\u3000-\u303f\u3400-\u9fff\uff00-\uffef]")
LATIN = re.compile("[\u00a0-\u017f‘’‹›–—…]")  # which LaTeX has under T1
SPECIAL = {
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
    "Δ": r"$\Delta$",
    "“": "``",
    "”": "''",
    "\n": " ",
    "\r": " ",
}


def as_latex(grids: list[Grid]) -> str:
    floats = "\n".join(text for grid in grids for text in _floats(grid))
    return f"% Needs {requirements(floats)}.\n{floats}"


def _floats(grid: Grid) -> Iterator[str]:
    """One float, unless the table is too large for a page."""
    yield "% " + re.sub("[“”]", '"', " ".join(explanation(grid).split()))
    for number, piece in enumerate(grid.pieces(MOST_ROWS), 1):
        if number == 1:
            caption, label = escape(f"{grid.name}. {grid.table.caption}"), grid.slug
        else:
            caption, label = rf"Table~\ref{{tab:{grid.slug}}}, continued.", f"{grid.slug}:{number}"
        lines = [
            r"\setlength{\tabcolsep}{4pt}\renewcommand{\arraystretch}{1.1}",
            r"\begin{adjustbox}{max width=\linewidth,max totalheight=0.55\textheight}",
            *_tabular(piece),
            r"\end{adjustbox}",
            rf"\par\smallskip{{\scriptsize {escape(footnote(grid))}\par}}",
            rf"\caption[{escape(grid.table.title)}]{{{caption}}}",
            rf"\label{{tab:{label}}}",
        ]
        # Inside this environment a character that the font lacks would vanish without an error.
        if CHINESE.search(text := "".join(lines)) and not beyond_pdflatex(text):
            lines = [r"\begin{CJK}{UTF8}{gbsn}", *lines, r"\end{CJK}"]
        kind = "table" if len(piece.columns) <= NARROW else "table*"
        yield "\n".join([rf"\begin{{{kind}}}[tp]\centering\small", *lines, f"\\end{{{kind}}}\n"])


def _tabular(grid: Grid) -> Iterator[str]:
    wrapped = (textwrap.wrap(c.name, HEADING_WIDTH, break_long_words=False) for c in grid.columns)
    header = [escape(grid.table.corner), *(_stack(*map(escape, lines)) for lines in wrapped)]
    yield rf"\begin{{tabular}}{{l{'r' * len(grid.columns)}}}\toprule"
    yield " & ".join(header) + r" \\ \midrule"
    for row in grid.rows:
        # The braces keep a name that starts with [ or * from being read as an option.
        yield " & ".join([f"{{{escape(row.name)}}}", *map(_entry, grid.line(row))]) + r" \\"
    yield r"\bottomrule\end{tabular}"


def _entry(entry: Entry | None) -> str:
    if entry is None or not entry.value:
        return escape(entry.marks) if entry else ""
    value = rf"\textbf{{{_number(entry.value)}}}" if entry.is_bold else _number(entry.value)
    where = escape(entry.where)
    interval = entry.interval and f"[{_number(entry.interval).replace(' to', ',')}]"
    paper = entry.paper and f"({_number(entry.paper)})"
    small = (rf"\scriptsize {text}" for text in (where, interval, paper) if text)
    return _stack(value + escape(entry.marks), *small, align="t")


def _stack(*lines: str, align: str = "b") -> str:
    if len(lines) == 1:
        return lines[0]
    joined = r"\\[-4pt]".join(f"{{{line}}}" for line in lines)
    return rf"\begin{{tabular}}[{align}]{{@{{}}r@{{}}}}{joined}\end{{tabular}}"


def _number(text: str) -> str:
    return escape(text).replace("-", "$-$")


def escape(text: str) -> str:
    quoted = re.sub('"(.*?)"', r"“\1”", text)
    return re.sub("-(?=-)", "-{}", quoted.translate(str.maketrans(SPECIAL)))


def beyond_pdflatex(escaped: str) -> str:
    """The characters that pdflatex lacks. Its Chinese font has those of GB 2312 and no other."""

    def is_printed(character: str) -> bool:
        if CHINESE.match(character):
            return bool(character.encode("gb2312", "ignore"))
        return character.isascii() or bool(LATIN.match(character))

    uncommented = re.sub("(?m)^%.*", "", escaped)
    return "".join(dict.fromkeys(c for c in uncommented if not is_printed(c)))


def requirements(escaped: str) -> str:
    if lacking := beyond_pdflatex(escaped):
        return (
            rf"\usepackage{{booktabs,adjustbox}}, and XeLaTeX with fonts that have {lacking}: "
            "pdflatex cannot print that"
        )
    packages = "booktabs,adjustbox" + (",CJKutf8" if CHINESE.search(escaped) else "")
    encoding = r"\usepackage[T1]{fontenc}" if LATIN.search(escaped) else ""
    return rf"\usepackage{{{packages}}}{encoding}"
