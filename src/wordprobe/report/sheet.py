"""Cells as rows of `metrics/cells.csv`, and the extracts that DVC shows."""

import csv
from pathlib import Path
from typing import Any

from wordprobe.errors import WordprobeError
from wordprobe.report.cells import Cell
from wordprobe.report.study import Study
from wordprobe.storage import FORMAT, Row


def cell_row(study: Study, cell: Cell, fingerprint: str) -> Row:
    """A user's words always follow a name of ours, so no spreadsheet takes them for a formula."""
    numbers = {**cell.estimate.model_dump(), "paper": cell.paper}
    return {
        **{"cell": cell.id, "table": cell.table, "row": cell.row, "column": cell.column},
        **{name: _as_text(number) for name, number in numbers.items()},
        **{"stand_in": study.stand_ins(cell.origins), "fingerprint": fingerprint},
        **{"layer": cell.layer, "head": cell.head, "note": cell.note},
        **{"budget": study.budget(cell.origins), "format": str(FORMAT)},
    }


def layer_curves(rows: list[Row]) -> list[Row]:
    return [
        dict(zip(("model", "corpus", "layer"), row["cell"].split("/")[1:], strict=True))
        | {"f1": row["value"], "stand_in": row["stand_in"], "budget": row["budget"]}
        for row in rows
        if row["table"] == "layers"
    ]


def headline(cells: list[Cell]) -> dict[str, Any]:
    """The few numbers for `dvc metrics show` and the study's MLflow run."""
    summary: dict[str, Any] = {}
    for cell in cells:
        if cell.estimate.value is not None and (
            cell.table in ("reprobe", "ablation")
            or (cell.table == "task" and cell.column != "gain")
            or (cell.table, cell.column) == ("floor", "ngram")
        ):
            own = summary.setdefault(cell.table, {}).setdefault(cell.row, {})
            own[cell.column] = round(cell.estimate.value, 2)
            if cell.layer:
                own[f"{cell.column}_layer"] = int(cell.layer.split()[0])
    return summary


def _as_text(value: float | None) -> str:
    return "" if value is None else f"{round(value, 4) + 0:.4f}".rstrip("0").rstrip(".")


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
