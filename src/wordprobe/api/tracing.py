"""Where a cell came from, and whether it still follows from that."""

import shutil
import tempfile
from collections import defaultdict
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wordprobe import layout
from wordprobe.corpora.sources import Library
from wordprobe.errors import WordprobeError
from wordprobe.lineage.audit import Audit
from wordprobe.lineage.pipeline import load_pipeline
from wordprobe.lineage.record import Lineage, joint_fingerprint
from wordprobe.lineage.store import Store, link
from wordprobe.params import load_params
from wordprobe.progress import notice
from wordprobe.stages.runner import project_home, run_stage
from wordprobe.storage import digest

Rows = dict[str, dict[str, str]]
# In points. Rounding differs between machines, and fine-tuning magnifies it.
TOLERANCE, TUNED_TOLERANCE, RELATIVE_TOLERANCE = 0.1, 1.0, 0.001


@dataclass(frozen=True)
class Verification:
    cells: int
    failures: dict[str, list[str]]  # each cause, with the cells that it touches
    absent: list[str]  # artifacts that are not here, and so were not checked
    recomputed: float | None = None
    tolerance: float | None = None

    @property
    def ok(self) -> bool:
        return not self.failures

    def __bool__(self) -> bool:
        return self.ok


def trace_cell(cell: str) -> dict[str, Any]:
    """Everything that a cell of the current project came from. Committed files suffice."""
    lineage, rows = _read_report()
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


def verify(
    cell: str | None = None, *, recompute: bool = False, tolerance: float | None = None
) -> Verification:
    """Check one cell, or all. `recompute` also makes the cell again, from its raw sources."""
    if recompute and cell is None:
        raise WordprobeError("--recompute remakes one cell. Name it.")
    lineage, rows = _read_report()
    records = {cell: lineage.cell(cell)} if cell else lineage.cells
    chains = {
        stages: lineage.chain(stages) for stages in {tuple(r.stages) for r in records.values()}
    }
    audit = Audit(load_params(), load_pipeline(), Library(project_home()))
    failures: dict[str, list[str]] = defaultdict(list)

    for name in lineage.chain(name for stages in chains for name in stages):
        touched = [key for key, own in records.items() if name in chains[tuple(own.stages)]]
        recorded = lineage.stages[name]
        for cause in (
            *audit.changed_inputs(name, recorded),
            *audit.changed_outputs(name, recorded),
        ):
            failures[f"{name}: {cause}"] += touched
    for cause in audit.changed_report(lineage):
        failures[f"report: {cause}"] += records
    derived = {} if failures or not _has_results(lineage) else _derive_rows(rows, partial=False)
    for name in [cell] if cell else sorted(rows.keys() | records.keys()):
        if name not in records or digest(rows.get(name)) != records[name].row:
            failures[f"{layout.CELLS} was edited"].append(name)
        elif derived and derived.get(name) != rows[name]:
            failures["the cell does not follow from its results"].append(name)
    for path in audit.edited_metrics():
        if path != layout.CELLS.as_posix() or not (cell or failures):
            failures[f"{path} was edited"] += records

    if not (cell and recompute) or failures:
        return Verification(len(records), dict(failures), sorted(audit.absent))
    chain = chains[tuple(records[cell].stages)]
    stored, remade = _value(rows[cell]), _value(_recompute(chain, rows)[cell])
    if tolerance is None:
        tuned = any(name.startswith("finetune") for name in chain)
        tolerance = TUNED_TOLERANCE if tuned else TOLERANCE
        if cell.endswith("/bits"):
            tolerance = RELATIVE_TOLERANCE * (stored or 0)
    if (stored is None) != (remade is None) or abs((stored or 0) - (remade or 0)) > tolerance:
        failures[f"recomputing gives {remade}, not {stored} (tolerance {tolerance:g})"] = [cell]
    return Verification(1, dict(failures), sorted(audit.absent), remade, tolerance)


def _read_report() -> tuple[Lineage, Rows]:
    from wordprobe.report.sheet import read_rows

    if not layout.LINEAGE.exists():
        raise WordprobeError(f"There is no {layout.LINEAGE} here. Run `dvc repro` in a project.")
    return Lineage.load(layout.LINEAGE), read_rows(layout.CELLS)


def _value(row: dict[str, str]) -> float | None:
    return float(row["value"]) if row["value"] else None


def _has_results(lineage: Lineage) -> bool:
    outputs = (path for stage in lineage.stages.values() for path in stage.outputs)
    return all(Path(p).exists() for p in outputs if p.startswith(("data/results", "data/prepared")))


def _derive_rows(stored: Rows, partial: bool) -> Rows:
    from wordprobe.report.cells import make_cells
    from wordprobe.report.sheet import cell_row
    from wordprobe.report.study import Study

    study = Study.load(load_params(), partial)
    cells = (cell for cell in make_cells(study) if cell.id in stored)
    return {cell.id: cell_row(study, cell, stored[cell.id]["fingerprint"]) for cell in cells}


def _recompute(chain: list[str], stored: Rows) -> Rows:
    """Run `chain` in a scratch folder. It is inside the project, which has room for dumps."""
    home, pipeline = project_home(), load_pipeline()
    (home / layout.SCRATCH).mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=home / layout.SCRATCH) as scratch:
        for name in ("params.yaml", "dvc.yaml"):
            shutil.copyfile(name, Path(scratch, name))
        with chdir(scratch):
            for name in chain:
                notice(f"Recomputing {name}")
                run_stage(pipeline[name], home, Path(scratch))
            return _derive_rows(stored, partial=True)
