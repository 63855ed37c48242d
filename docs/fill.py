"""Write the manual's tables, figures and reference from the cells and the code: `make docs`.

A page marks a table's place with `<!-- table: NAME -->` and `<!-- end -->`, and tables.jinja has
a block of that name. There `pku["probe/pku/7"]` is a cell of the record replication/pku.
"""

import csv
import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import correlation, mean

from jinja2 import Environment, StrictUndefined
from reference import reference

import wordprobe
from wordprobe.report.quoting import as_plain
from wordprobe.runs.provenance import Lineage

DOCS = Path(__file__).parent
ROOT = DOCS.parent
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
FIGURE = re.compile(r"\]\(figures/([\w-]+)\.([\w-]+)\.svg\)")  # a record's name, and the figure's
TABLE = re.compile(r"<!-- table: (\w+) -->\n.*?<!-- end -->", re.DOTALL)


@dataclass
class Cell:
    value: float | None
    low: float | None
    high: float | None
    paper: float | None
    layer: str
    head: str
    note: str


def read_cells(run: Path) -> dict[str, Cell]:
    def cell(row: dict[str, str]) -> Cell:
        numbers = (row[column] for column in ("value", "low", "high", "paper"))
        value, low, high, paper = (float(number) if number else None for number in numbers)
        return Cell(value, low, high, paper, row["layer"], row["head"], row["note"])

    with (run / "metrics/cells.csv").open(encoding="utf-8-sig", newline="") as file:
        return {row["cell"]: cell(row) for row in csv.DictReader(file)}


def written(figure: Cell | float, digits: int = 1, sign: str = "") -> str:
    """A number, or a cell with its interval."""
    if not isinstance(figure, Cell):
        return f"{figure:{sign},.{digits}f}".replace("-", "−")
    if figure.value is None:
        return ""
    value = written(figure.value, digits, sign)
    if figure.low is None or figure.high is None:
        return value
    return f"{value} ({written(figure.low, digits, sign)} to {written(figure.high, digits, sign)})"


def under(cells: dict[str, Cell], prefix: str, field: str = "value") -> list[float]:
    """A field of the cells whose ids start so, and which the paper has too."""
    chosen = (cell for name, cell in cells.items() if name.startswith(prefix))
    return [getattr(cell, field) for cell in chosen if cell.paper is not None]


def distances(ours: list[float], theirs: list[float]) -> list[float]:
    return [abs(one - other) for one, other in zip(ours, theirs, strict=True)]


def tables() -> dict[str, str]:
    runs = {record.name: record for record in (ROOT / "replication").iterdir()} | {"default": ROOT}
    cells = {name.replace("-", "_"): read_cells(folder) for name, folder in runs.items()}
    environment = Environment(undefined=StrictUndefined, trim_blocks=True)
    environment.filters |= {"score": written, "change": partial(written, digits=2, sign="+")}
    environment.filters["plain"] = as_plain
    environment.globals |= {f.__name__: f for f in (under, distances, mean, correlation)}
    template = environment.from_string((DOCS / "tables.jinja").read_text("utf-8"))
    findings = Lineage.load(ROOT / "metrics/lineage.json").findings or []
    context = template.new_context(cells | {"findings": findings})
    return {name: "".join(block(context)) for name, block in template.blocks.items()} | reference()


def filled(page: str, tables: dict[str, str]) -> str:
    return TABLE.sub(lambda at: f"<!-- table: {at[1]} -->\n\n{tables[at[1]]}\n<!-- end -->", page)


if __name__ == "__main__":
    made = tables()
    for path in PAGES:
        path.write_text(filled(path.read_text("utf-8"), made), "utf-8")
        for record, name in FIGURE.findall(path.read_text("utf-8")):
            svg = wordprobe.figures(ROOT / "replication" / record)[name]
            (DOCS / f"figures/{record}.{name}.svg").write_text(svg, "utf-8")
