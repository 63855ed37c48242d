"""Where a cell came from."""

from typing import Any

from wordprobe import layout
from wordprobe.errors import WordprobeError
from wordprobe.lineage.record import Lineage, joint_fingerprint
from wordprobe.lineage.store import Store, link
from wordprobe.stages.runner import project_home
from wordprobe.storage import digest

Rows = dict[str, dict[str, str]]


def trace_cell(cell: str) -> dict[str, Any]:
    """Everything that a cell of the current project came from. Committed files suffice."""
    lineage, rows = read_report()
    ends = lineage.cell(cell).stages
    fingerprint = joint_fingerprint(lineage.stages[name] for name in ends)
    if digest(rows.get(cell)) != lineage.cells[cell].row:
        raise WordprobeError(f"{cell} was edited in {layout.CELLS}. Run `dvc repro`.")
    row = rows[cell]
    return {
        **{key: row[key] for key in ("cell", "stand_in", "budget", "note")},
        **{key: float(row[key]) if row[key] else None for key in ("value", "low", "high", "paper")},
        "fingerprint": fingerprint,
        "mlflow": link(Store(project_home()).search_url(), fingerprint),
        "remake": f"wordprobe verify {cell} --recompute",
        "from": ends,
        "stages": {name: lineage.describe(name) for name in reversed(lineage.chain(ends))},
    }


def read_report() -> tuple[Lineage, Rows]:
    from wordprobe.report.sheet import read_rows

    if not layout.LINEAGE.exists():
        raise WordprobeError(f"There is no {layout.LINEAGE} here. Run `dvc repro` in a project.")
    return Lineage.load(layout.LINEAGE), read_rows(layout.CELLS)
