"""Whether cells still follow from what they came from."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from wordprobe import layout
from wordprobe.analyses.listing import make_cells
from wordprobe.api.recomputing import (
    as_stored,
    default_tolerance,
    difference,
    recompute_cell,
    require_same_sources,
)
from wordprobe.api.tracing import Rows, read_report
from wordprobe.errors import WordprobeError
from wordprobe.lineage import publication
from wordprobe.lineage.audit import (
    Audit,
    Fault,
    Problem,
    edited_report,
    name_modules,
    other_versions,
)
from wordprobe.lineage.experiments import entered
from wordprobe.lineage.ledger import Lineage
from wordprobe.lineage.project import Project
from wordprobe.report.sheet import cell_row
from wordprobe.storage import Row, digest

Problems = dict[Problem, list[str]]  # each with the cells that it touches


@dataclass(frozen=True)
class Verification:
    """What `verify` found. It is true if nothing failed."""

    cells: int
    failures: dict[str, list[str]]  # each cause, with the cells that it touches
    absent: list[str]  # artifacts that are not here, and so were not checked
    recomputed: float | None = None
    tolerance: float | None = None
    stale: list[str] = field(default_factory=list)  # the causes that are changes, and not damage
    notes: list[str] = field(default_factory=list)  # what was not checked, and what differs today

    @property
    def ok(self) -> bool:
        return not self.failures

    def __bool__(self) -> bool:
        return self.ok


def verify(
    cell: str | None = None,
    *,
    recompute: bool = False,
    tolerance: float | None = None,
    study: str | Path | None = None,
) -> Verification:
    """Check one cell, or all. `recompute` also makes the cell again, with today's code.

    `study` is a DVC experiment, a commit or a folder; unless given, the current directory.
    """
    if recompute and cell is None:
        raise WordprobeError("--recompute remakes one cell. Name it.")
    if tolerance is not None and not 0 <= tolerance < math.inf:
        raise WordprobeError("--tolerance must be a number in the cell's unit, 0 or more.")
    with entered(study) as home:
        if publication.is_record() and (faults := list(publication.edited_files())):
            return Verification(0, {fault: [cell] if cell else [] for fault in faults}, [])
        lineage, rows = read_report()
        cells = [cell] if cell else list(lineage.cells)
        chain = _chain(lineage, cells)
        if publication.is_record():
            problems, notes = _check_record(lineage, cells)
            absent = [path for name in chain for path in lineage.stages[name].outputs]
        else:
            (problems, absent), notes = _check_project(Project.load(home), lineage, rows, cell), []
        notes += filter(None, [other_versions(lineage.stages[name] for name in chain)])
        if cell and recompute and all(problem.fault is Fault.CODE for problem in problems):
            if problems:
                notes.append("The code has changed since the run, so this tested today's code.")
            found = Verification(1, {}, sorted(absent), notes=notes)
            project = Project.load(home)
            require_same_sources(project, [lineage.stages[name] for name in chain])
            return _recomputed(found, project, chain, rows[cell], tolerance)
    failures = {problem.cause: touched for problem, touched in problems.items()}
    stale = [problem.cause for problem in problems if problem.fault is not Fault.DAMAGE]
    return Verification(len(cells), failures, sorted(absent), stale=stale, notes=notes)


def _recomputed(
    found: Verification, project: Project, chain: list[str], row: Row, tolerance: float | None
) -> Verification:
    cell = recompute_cell(project, chain, row["cell"])
    tolerance = default_tolerance(project, chain, cell) if tolerance is None else tolerance
    with_interval = not cell.covers or row.get("interval_covers") == cell.covers
    if not with_interval:
        found.notes.append("Not checked: the interval, since today's may cover more than it did.")
    cause = difference(row, cell, tolerance, with_interval)
    return replace(
        found,
        recomputed=as_stored(cell.estimate).value,
        tolerance=tolerance,
        failures={cause: [cell.id]} if cause else {},
    )


def _check_record(lineage: Lineage, cells: list[str]) -> tuple[Problems, list[str]]:
    """The files are intact. It remains to hold the code that ran to the record's commit."""
    made_by = publication.Publication.load(publication.MANIFEST).made_by
    problems, notes = Problems(), [f"This is an intact record of {made_by}."]
    unlike = publication.modules_unlike_commit(lineage, made_by)
    if unlike is None:
        why = "it names no commit"
        if made_by.commit:
            why = "its history is not here. Verify it in a full clone of wordprobe"
        notes.append(f"Not checked: that the code which ran is the code it names, since {why}.")
    elif unlike and made_by.dirty:
        notes.append(f"Not checked: {name_modules(unlike)}, which ran with uncommitted changes.")
    elif unlike:
        cause = f"its commit does not hold the code that ran: {name_modules(unlike)}"
        problems[Problem(Fault.DAMAGE, cause)] = cells
    else:
        notes.append("That commit holds the code which ran.")
    if changed := publication.modules_unlike_today(lineage):
        notes.append(
            f"Today's code differs, in {name_modules(changed)}. "
            "`wordprobe verify CELL --recompute` shows whether a number still holds."
        )
    else:
        notes.append("Today's code is the same.")
    return problems, notes


def _check_project(
    project: Project, lineage: Lineage, rows: Rows, cell: str | None
) -> tuple[Problems, list[str]]:
    """The problems, and the artifacts that are absent."""
    audit, cells = Audit(project), [cell] if cell else list(lineage.cells)
    problems = dict(_changed_stages(audit, lineage, cells))
    for fault, cause in audit.changed_report(lineage):
        problems[Problem(fault, f"report: {cause}")] = cells
    can_derive = not problems and _has_results(lineage, cells)
    derived = _derived_rows(project, lineage, rows, cells) if can_derive else rows
    problems |= _wrong_rows(lineage, rows, derived, [cell] if cell else [*(lineage.cells | rows)])
    for path, damage in edited_report(lineage).items():
        # An edited row is its own cell's fault, and leaves the others standing.
        if path != layout.CELLS.as_posix() or not cell:
            problems.setdefault(Problem(Fault.DAMAGE, f"{path} {damage}"), cells)
    return problems, list(audit.absent)


def _changed_stages(
    audit: Audit, lineage: Lineage, cells: list[str]
) -> Iterator[tuple[Problem, list[str]]]:
    chain, dependents = cache(lineage.chain), defaultdict(list)
    for cell in cells:
        for name in chain(tuple(lineage.cell(cell).stages)):
            dependents[name].append(cell)
    for name, touched in dependents.items():
        for check in (audit.changed_inputs, audit.changed_outputs):
            for fault, cause in check(name, lineage.stages[name]):
                yield Problem(fault, f"{name}: {cause}"), touched


def _wrong_rows(lineage: Lineage, rows: Rows, derived: Rows, cells: list[str]) -> Problems:
    problems = defaultdict(list)
    for cell in cells:
        if cell not in lineage.cells or digest(rows.get(cell)) != lineage.cells[cell].row:
            problems[Problem(Fault.DAMAGE, f"{layout.CELLS} was edited")].append(cell)
        elif derived.get(cell) != rows[cell]:
            problems[Problem(Fault.DAMAGE, "the cell does not follow from its results")].append(
                cell
            )
    return problems


def _chain(lineage: Lineage, cells: list[str]) -> list[str]:
    return lineage.chain(name for cell in cells for name in lineage.cell(cell).stages)


def _has_results(lineage: Lineage, cells: list[str]) -> bool:
    outputs = (path for name in _chain(lineage, cells) for path in lineage.stages[name].outputs)
    return all(Path(path).exists() for path in filter(layout.is_result_or_prepared, outputs))


def _derived_rows(project: Project, lineage: Lineage, stored: Rows, cells: list[str]) -> Rows:
    study = project.study(_chain(lineage, cells))
    made = (cell for cell in make_cells(study) if cell.id in stored)
    return {cell.id: cell_row(study, cell, stored[cell.id]["fingerprint"]) for cell in made}
