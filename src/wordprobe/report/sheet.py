"""Cells as rows of `metrics/cells.csv`, and the extract that DVC shows."""

import csv
from pathlib import Path
from typing import Any

from wordprobe.errors import WordprobeError
from wordprobe.storage import Row, number_as_text
from wordprobe.study.cells import MEAN_BITS, Cell
from wordprobe.study.study import Study

SHEET_FORMAT = 2
SAMPLE = "the sentences or examples scored"


def cell_row(study: Study, cell: Cell, fingerprint: str) -> Row:
    """A cell as text. A user's words follow a name of ours, so that none passes for a formula."""
    return {
        "cell": cell.id,
        "table": cell.table,
        "row": cell.full_row,
        "column": cell.column,
        "value": number_as_text(cell.estimate.value),
        "low": number_as_text(cell.estimate.low),
        "high": number_as_text(cell.estimate.high),
        "paper": number_as_text(cell.paper),
        "stand_in": study.stand_ins(cell.origins),
        "fingerprint": fingerprint,
        "layer": " ".join(map(str, cell.layers)),
        "head": str(cell.head or ""),
        "note": "; ".join(cell.notes),
        "budget": study.budget(cell.origins),
        "format": str(SHEET_FORMAT),
        "model": cell.model,
        "corpus": cell.corpus,
        "measure": cell.measure,
        "unit": cell.unit.value,
        "interval_covers": (cell.covers or SAMPLE) if cell.estimate.low is not None else "",
    }


def headline(cells: list[Cell]) -> dict[str, Any]:
    """The few numbers for `dvc metrics show` and the study's MLflow run."""
    summary: dict[str, Any] = {}
    for cell in cells:
        if cell.is_headline and cell.layer is None and cell.estimate.value is not None:
            row = summary.setdefault(cell.table, {}).setdefault(cell.full_row, {})
            row[cell.column] = round(cell.estimate.value, 3 if cell.unit in MEAN_BITS else 2)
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
