"""Whether cells still follow from what they came from."""

import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import chdir
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from wordprobe import layout
from wordprobe.api.tracing import Rows, read_report
from wordprobe.corpora.sources import Library
from wordprobe.errors import WordprobeError
from wordprobe.lineage.audit import Audit
from wordprobe.lineage.pipeline import load_pipeline
from wordprobe.lineage.record import Lineage
from wordprobe.params import load_params
from wordprobe.progress import notice
from wordprobe.stages.runner import project_home, run_stage
from wordprobe.storage import digest

# In points. Rounding differs between machines, and fine-tuning magnifies it.
TOLERANCE, TUNED_TOLERANCE, RELATIVE_TOLERANCE = 0.1, 1.0, 0.001


@dataclass(frozen=True)
class Verification:
    """What `verify` found. It is true if nothing failed."""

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


def verify(
    cell: str | None = None, *, recompute: bool = False, tolerance: float | None = None
) -> Verification:
    """Check one cell, or all. `recompute` also makes the cell again, from its raw sources."""
    if recompute and cell is None:
        raise WordprobeError("--recompute remakes one cell. Name it.")
    lineage, rows = read_report()
    cells = [cell] if cell else list(lineage.cells)
    audit = Audit(load_params(), load_pipeline(), Library(project_home()))
    failures = dict(_changed_stages(audit, lineage, cells))
    failures |= {f"report: {cause}": cells for cause in audit.changed_report(lineage)}
    derived = _derive_rows(rows, partial=False) if not failures and _has_results(lineage) else rows
    failures |= _wrong_rows(lineage, rows, derived, [cell] if cell else [*(lineage.cells | rows)])
    for path in audit.edited_metrics():
        # An edited row is its own cell's fault, and leaves the others standing.
        if path != layout.CELLS.as_posix() or not (cell or failures):
            failures[f"{path} was edited"] = cells
    if not (cell and recompute) or failures:
        return Verification(len(cells), failures, sorted(audit.absent))

    chain = lineage.chain(lineage.cell(cell).stages)
    stored, remade = _value(rows[cell]), _value(_recompute(chain, rows)[cell])
    tolerance = _tolerance(cell, stored, chain) if tolerance is None else tolerance
    if (stored is None) != (remade is None) or abs((stored or 0) - (remade or 0)) > tolerance:
        failures[f"recomputing gives {remade}, not {stored} (tolerance {tolerance:g})"] = cells
    return Verification(1, failures, sorted(audit.absent), remade, tolerance)


def _changed_stages(
    audit: Audit, lineage: Lineage, cells: list[str]
) -> Iterator[tuple[str, list[str]]]:
    chain, dependents = cache(lineage.chain), defaultdict(list)
    for cell in cells:
        for name in chain(tuple(lineage.cell(cell).stages)):
            dependents[name].append(cell)
    for name, own in dependents.items():
        for check in (audit.changed_inputs, audit.changed_outputs):
            yield from ((f"{name}: {cause}", own) for cause in check(name, lineage.stages[name]))


def _wrong_rows(
    lineage: Lineage, rows: Rows, derived: Rows, cells: list[str]
) -> dict[str, list[str]]:
    failures = defaultdict(list)
    for cell in cells:
        if cell not in lineage.cells or digest(rows.get(cell)) != lineage.cells[cell].row:
            failures[f"{layout.CELLS} was edited"].append(cell)
        elif derived.get(cell) != rows[cell]:
            failures["the cell does not follow from its results"].append(cell)
    return failures


def _tolerance(cell: str, value: float | None, chain: list[str]) -> float:
    if cell.endswith("/bits"):
        return RELATIVE_TOLERANCE * (value or 0)
    return TUNED_TOLERANCE if any(name.startswith("finetune") for name in chain) else TOLERANCE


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
