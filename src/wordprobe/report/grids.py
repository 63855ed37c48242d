"""Cells, laid out as the tables that the terminal, the page, Markdown and LaTeX all show."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from wordprobe.analyses.attention.results import head_name
from wordprobe.report.cells import NO_CHANGE, NOT_LEARNED, Cell
from wordprobe.report.study import Study

MARKS = {NOT_LEARNED: "†", NO_CHANGE: "≈"}


class Spec(NamedTuple):
    title: str
    corner: str
    caption: str
    per_corpus: bool = False
    transposed: bool = False


PAPER_TABLES = {
    "attention": Spec(
        "Table 1. Attention",
        "layer",
        "The largest mean weight among a layer's heads, in percent.",
        per_corpus=True,
    ),
    "data": Spec("Table 2. Data", "split", "The sentences that the probe uses."),
    "probe": Spec("Table 3. Word F1 by layer", "layer", "On test sentences.", transposed=True),
    "reprobe": Spec(
        "Table 4. Word F1 after fine-tuning",
        "model",
        "At the layer (L) that is best on dev. Delta is the mean change from the base model. "
        "The last columns give the task's own dev score and its trivial baseline.",
    ),
}
FURTHER_TABLES = {
    "floor": Spec("Floors", "floor", "Word F1 without the model's context.", transposed=True),
    "margin": Spec("Margin over the floor", "corpus", "The best layer's F1 less the n-grams'."),
    "heads": Spec(
        "Best heads",
        "pattern",
        "Each pattern's best head, beside even attention and the same head on other pairs at "
        "the same distances (matched). Coverage is the share of pairs that could be counted.",
        per_corpus=True,
    ),
    "wordheads": Spec(
        "Word heads",
        "pattern",
        "The head with the largest excess over its distance-matched baseline.",
        per_corpus=True,
    ),
    "offsets": Spec(
        "Attention by offset", "offset", "Figure 2's values.", per_corpus=True, transposed=True
    ),
    "errors": Spec("Where the probe fails", "", "At the best layer, in percent.", transposed=True),
    "confusion": Spec(
        "Confusion of tags", "gold", "What each gold tag is taken for, in percent.", per_corpus=True
    ),
    "selectivity": Spec(
        "Selectivity", "layer", "Accuracy on real tags less that on random ones.", per_corpus=True
    ),
    "mdl": Spec("Description length", "layer", "The online code of the tags.", per_corpus=True),
    "beyond": Spec(
        "Beyond boundaries", "model", "The change in F1 from the model tuned on segmentation alone."
    ),
    "ablation": Spec("Removing heads", "model", "Word F1 at the best layer, and its change."),
    "spread": Spec("Spread", "model", "The standard deviation over seeds or draws of heads."),
    "task": Spec("Tasks", "task", "Dev scores, and the gain over the trivial baseline."),
    "baseline": Spec("Trivial baselines", "task", "On the same dev examples."),
    "overlap": Spec(
        "Overlap", "training set of", "Test sentences that also stand in a training set."
    ),
    "layers": Spec("Word F1 by model and layer", "layer", "Figure 5's values.", transposed=True),
}


@dataclass(frozen=True)
class Entry:
    """A cell, in words."""

    cell: str
    value: str
    where: str
    interval: str
    paper: str
    marks: str


@dataclass(frozen=True)
class Grid:
    table: str
    title: str
    caption: str
    header: list[str]
    rows: list[tuple[str, list[Entry | None]]]

    @property
    def has_paper(self) -> bool:
        return any(entry and entry.paper for _, entries in self.rows for entry in entries)


def make_grids(study: Study, cells: list[Cell]) -> list[Grid]:
    grids = []
    for table, spec in (PAPER_TABLES | FURTHER_TABLES).items():
        parts: dict[str, dict[tuple[str, str], Cell]] = defaultdict(dict)
        for cell in cells:
            if cell.table == table:
                part, row = cell.row.split("/") if spec.per_corpus else ("", cell.row)
                parts[part][(cell.column, row) if spec.transposed else (row, cell.column)] = cell
        for part, placed in parts.items():
            if table == "reprobe":
                placed |= _task_columns(study, cells)
            title = f"{spec.title}: {part}" if part else spec.title
            rows, columns = (list(dict.fromkeys(names)) for names in zip(*placed, strict=True))
            body = [
                (row, [entry(placed[row, c]) if (row, c) in placed else None for c in columns])
                for row in rows
            ]
            caption = _caption(study, table, spec, list(placed.values()))
            grids.append(Grid(table, title, caption, [spec.corner, *columns], body))
    return grids


def entry(cell: Cell) -> Entry:
    signed = cell.table != "spread" and (
        cell.column in ("delta", "gain", "excess") or cell.table == "margin"
    )
    if cell.table in ("data", "overlap") or cell.column == "bits":
        style = ",.0f"
    else:
        style = "+" * signed + (".1f" if cell.origins[0][0] == "attention" else ".2f")
    value, low, high, paper = (
        "" if number is None else format(number, style)
        for number in (cell.estimate.value, cell.estimate.low, cell.estimate.high, cell.paper)
    )
    where = f"{cell.layer}-{cell.head}" if cell.head else ""
    if cell.layer and not cell.head and cell.table not in ("errors", "confusion"):
        where = "L" + cell.layer.replace(" ", ",")
    marks = "".join(mark for note, mark in MARKS.items() if note in cell.note)
    return Entry(cell.id, value, where, low and f"{low} to {high}", paper, marks)


def _task_columns(study: Study, cells: list[Cell]) -> dict[tuple[str, str], Cell]:
    return {
        (cell.row, "task" if cell.table == "task" else "trivial"): cell
        for cell in cells
        if cell.table in ("task", "baseline") and cell.column == study.tasks[cell.row].metric
    }


def _caption(study: Study, table: str, spec: Spec, cells: list[Cell]) -> str:
    notes = dict.fromkeys(note for cell in cells for note in cell.note.split("; ") if note)
    parts = [spec.caption, *(f"{MARKS.get(note, 'Note:')} {note}." for note in notes)]
    if table in ("probe", "reprobe"):
        probe = study.params.probe
        parts.append(f"Recipe: {probe.recipe}; decoding: {probe.decoding}.")
    if table == "reprobe":
        rows = {task: study.params.task[task].paper_row for task in study.tasks}
        shown = {cell.row for cell in cells if cell.paper is not None}
        parts += [f"The paper's row for {t} is {r}." for t, r in rows.items() if r and t in shown]
    if table == "baseline":
        parts += [f"{task}: {result.baseline}." for task, result in study.tasks.items()]
    if table == "ablation" and "ablate_best" in study.removed:
        heads = ", ".join(map(head_name, study.removed["ablate_best"].runs[0]))
        parts.append(f"The best boundary heads are {heads}.")
    parts.append(study.label(tuple(dict.fromkeys(o for cell in cells for o in cell.origins))))
    return " ".join(parts).strip()
