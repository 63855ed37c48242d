"""Whether cells still follow from what they came from, and making one again."""

import math
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from wordprobe import layout
from wordprobe.errors import WordprobeError
from wordprobe.keys import Params
from wordprobe.models.settings import Snapshot
from wordprobe.progress import notice
from wordprobe.project.audit import (
    Audit,
    Problem,
    Staleness,
    edited_report,
    name_modules,
    other_versions,
)
from wordprobe.project.pipeline import as_written, workspace
from wordprobe.project.reading import Rows, Run
from wordprobe.project.records import (
    MANIFEST,
    Publication,
    edited_files,
    is_record,
    modules_unlike_commit,
    modules_unlike_today,
)
from wordprobe.report.files import cell_row, read_rows
from wordprobe.report.study import Cell
from wordprobe.runs.folder import edited_exports
from wordprobe.runs.kinds import changed_keys, loading, make_job, run_job
from wordprobe.runs.plan import Plan
from wordprobe.runs.provenance import Lineage, Provenance
from wordprobe.runs.stamps import stamped_model
from wordprobe.scores.intervals import Estimate
from wordprobe.scores.scores import CHANGES, MEAN_BITS, Unit
from wordprobe.storage import Row, digest, number_as_text, remove
from wordprobe.views.listing import make_cells

Problems = dict[Problem, list[str]]  # each with the cells that it touches
POINTS_TOLERANCE = 0.1
FINE_TOLERANCE = 0.001
TUNING_MAGNIFIES = 10  # rounding, in the cells that follow from it
LAST_DIGIT = 0.0001  # of a stored cell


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
    trust_remote_code: bool = False,
) -> Verification:
    """Check one cell, or all. `recompute` also makes the cell again, with today's code.

    `study` is a DVC experiment, a commit or a folder; unless given, the current directory.
    Code that came with a record, or with another folder, runs only with `trust_remote_code`.
    """
    if recompute and cell is None:
        raise WordprobeError("--recompute remakes one cell. Name it.")
    if tolerance is not None and not 0 <= tolerance < math.inf:
        raise WordprobeError("--tolerance must be a number in the cell's unit, 0 or more.")
    if (
        (folder := Path(study or "")).is_dir()
        and is_record(folder)
        and (faults := list(edited_files(folder)))
    ):
        return Verification(0, {fault: [cell] if cell else [] for fault in faults}, [])
    run = Run.open(study)
    lineage, root = run.traced, run.root
    rows, cells = read_rows(root / layout.CELLS), [cell] if cell else list(lineage.cells)
    chain = _chain(lineage, cells)
    if is_record(root):
        run.require_unedited()
        problems, notes = _check_record(lineage, cells, root)
        absent = [path for name in chain for path in lineage.stages[name].outputs]
    else:
        (problems, absent), notes = _check_project(run.plan(), lineage, rows, cell), []
    if lineage.command:  # which kept no copy of its models and corpora, and says what they were
        absent = [path for path in absent if not _is_copy_of_source(path)]
        for name in () if cell else edited_exports(root.parent):
            problems[Problem(Staleness.DAMAGE, f"{name} was edited. Run its command again.")] = []
    if lost := sorted({n for job in chain for n in lineage.stages[job].imports} & set(absent)):
        notes.append(f"Not checked: {', '.join(lost)}, which a measure read from elsewhere.")
    notes += filter(None, [other_versions(lineage.stages[name] for name in chain)])
    if cell and recompute and all(problem.kind is Staleness.CODE for problem in problems):
        if problems:
            notes.append("The code has changed since the run, so this tested today's code.")
        found = Verification(1, {}, sorted(absent), notes=notes)
        plan, jobs = _plan_to_recompute(run, chain, trust_remote_code)
        return _recomputed(found, plan, jobs, rows[cell], tolerance)
    failures = {problem.cause: touched for problem, touched in problems.items()}
    stale = [problem.cause for problem in problems if problem.kind is not Staleness.DAMAGE]
    return Verification(len(cells), failures, sorted(absent), stale=stale, notes=notes)


def _is_copy_of_source(path: str) -> bool:
    return any(map(Path(path).is_relative_to, (layout.CHECKPOINTS, layout.PREPARED)))


def _plan_to_recompute(run: Run, chain: list[str], trusted: bool) -> tuple[Plan, list[str]]:
    """The run's plan with its models pinned, and today's jobs for `chain` and its inputs."""
    lineage, plan = run.traced, run.plan()
    if given := next(
        (lineage.in_memory[name] for name in chain if name in lineage.in_memory), None
    ):
        raise WordprobeError(
            f"This cell cannot be recomputed, because {given} was only in memory. Save it to a "
            "file or a folder, and run the command on that."
        )
    require_same_sources(plan, [lineage.stages[name] for name in chain])
    origins = {origin for name in chain for origin in lineage.stages[name].origins}
    needed, jobs = set[str](), list[str]()
    for job in reversed(plan.jobs.values()):
        if job.origin in origins or needed & set(job.outputs):
            needed.update(job.inputs)
            jobs.insert(0, job.name)
    if (is_record(run.root) or run.finder.home != workspace().home) and not trusted:
        _require_no_code(plan, jobs)
    return replace(plan, params=as_recorded(plan.params, lineage)), jobs


def as_recorded(params: Params, lineage: Lineage) -> Params:
    """With each model of the hub at the revision that the run had, and not at today's."""
    revisions, further_models = dict(params.model.revisions), dict(params.further_models)
    for name in further_models.keys() & lineage.further_models.keys():
        snapshot = Snapshot(**lineage.further_models[name])
        revisions |= snapshot.revisions
        further_models[name] = further_models[name].model_copy(
            update={"revision": snapshot.revision}
        )
    if lineage.model:
        base = Snapshot(**lineage.model)
        revisions |= base.revisions | ({base.name: base.revision} if base.revision else {})
    model = params.model.model_copy(update={"revisions": revisions})
    return params.model_copy(update={"model": model, "further_models": further_models})


def _recomputed(
    found: Verification, project: Plan, chain: list[str], row: Row, tolerance: float | None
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


def _check_record(lineage: Lineage, cells: list[str], root: Path) -> tuple[Problems, list[str]]:
    """The files are intact. It remains to hold the code that ran to the record's commit."""
    made_by = Publication.load(root / MANIFEST).made_by
    problems, notes = Problems(), [f"This is an intact record of {made_by}."]
    unlike = modules_unlike_commit(lineage, made_by, root)
    if unlike is None:
        why = "it names no commit"
        if made_by.commit:
            why = "its history is not here. Verify it in a full clone of wordprobe"
        notes.append(f"Not checked: that the code which ran is the code it names, since {why}.")
    elif unlike and made_by.dirty:
        notes.append(f"Not checked: {name_modules(unlike)}, which ran with uncommitted changes.")
    elif unlike:
        cause = f"its commit does not hold the code that ran: {name_modules(unlike)}"
        problems[Problem(Staleness.DAMAGE, cause)] = cells
    else:
        notes.append("That commit holds the code which ran.")
    if changed := modules_unlike_today(lineage):
        notes.append(
            f"Today's code differs, in {name_modules(changed)}. "
            "`wordprobe verify CELL --recompute` shows whether a number still holds."
        )
    else:
        notes.append("Today's code is the same.")
    return problems, notes


def _check_project(
    project: Plan, lineage: Lineage, rows: Rows, cell: str | None
) -> tuple[Problems, list[str]]:
    """The problems, and the artifacts that are absent."""
    audit, cells = Audit(project), [cell] if cell else list(lineage.cells)
    problems = dict(_changed_stages(audit, lineage, cells))
    for fault, cause in audit.changed_report(lineage):
        problems[Problem(fault, f"report: {cause}")] = cells
    can_derive = not problems and _has_results(project.root, lineage, cells)
    derived = _derived_rows(project, lineage, rows, cells) if can_derive else rows
    problems |= _wrong_rows(lineage, rows, derived, [cell] if cell else [*(lineage.cells | rows)])
    for path, damage in edited_report(lineage, project.root).items():
        # An edited row is its own cell's fault, and leaves the others standing.
        if path != layout.CELLS.as_posix() or not cell:
            problems.setdefault(Problem(Staleness.DAMAGE, f"{path} {damage}"), cells)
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
            problems[Problem(Staleness.DAMAGE, f"{layout.CELLS} was edited")].append(cell)
        elif derived.get(cell) != rows[cell]:
            problems[Problem(Staleness.DAMAGE, "the cell does not follow from its results")].append(
                cell
            )
    return problems


def _chain(lineage: Lineage, cells: list[str]) -> list[str]:
    return lineage.chain(name for cell in cells for name in lineage.cell(cell).stages)


def _has_results(root: Path, lineage: Lineage, cells: list[str]) -> bool:
    outputs = (path for name in _chain(lineage, cells) for path in lineage.stages[name].outputs)
    return all(
        (root / path).exists() for path in outputs if Path(path).is_relative_to(layout.RESULTS)
    )


def _derived_rows(project: Plan, lineage: Lineage, stored: Rows, cells: list[str]) -> Rows:
    """The cells of a user's package stay as stored, since making them would run its code."""
    study = project.study(_chain(lineage, cells))
    made = (cell for cell in make_cells(study) if cell.id in stored)
    packages = {name for name, keys in project.params.measures.items() if keys.is_package}
    kept = {
        cell: stored.get(cell, {})
        for cell, record in lineage.cells.items()
        if any(project.jobs[name].kind in packages for name in record.stages)
    }
    return kept | {cell.id: cell_row(study, cell, stored[cell.id]["fingerprint"]) for cell in made}


def require_same_sources(project: Plan, stages: list[Provenance]) -> None:
    """A clone or a record may lack the user's own files, or have others under their names."""
    for path, hashes in (stamp for stage in stages for stamp in stage.sources.items()):
        for name in changed_keys(hashes, project.stamp(path)):
            model = stamped_model(path)
            file = (
                f"{project.params.source_of(model).name}/{name}"
                if model
                else as_written(name, project.root)
            )
            raise WordprobeError(
                f"Recomputing needs {file} as the run read it, and {project.finder.home} does "
                "not have that. Copy it there."
            )


def _require_no_code(project: Plan, chain: list[str]) -> None:
    params = project.params
    for origin in (project.jobs[name].origin for name in chain):
        opened_models = (origin.model, params.start_parent(origin.model))
        if origin.kind in params.measures:
            code = params.measures[origin.kind].code
        elif trusted := [m for m in opened_models if m and loading(params, m).trust_remote_code]:
            code = f"any code of the model {params.source_of(trusted[0]).name}"
        else:
            continue
        raise WordprobeError(
            f"Recomputing this cell would run {code}, which came with the study. Read it, and if "
            "you trust it, give --trust-remote-code."
        )


def recompute_cell(project: Plan, chain: list[str], cell_id: str) -> Cell:
    """Run `chain` in a scratch folder. That of a project is inside it, which has room for dumps."""
    params, finder = project.params, project.finder
    home = finder.home / layout.SCRATCH if project.keeps_dumps else None
    if home:
        home.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=home) as scratch:
        root = Path(scratch)
        for name in chain:
            notice(f"Recomputing {name}")
            job = make_job(params, project.jobs[name].origin, root, root / "work", finder)
            job.dumps = project.jobs[name].dump_under(root)
            run_job(job, params)
            remove(job.unfinished)
        with project.whole_study(chain, root) as study:
            for cell in make_cells(study):
                if cell.id == cell_id:
                    return cell
    raise WordprobeError(f"Today's code makes no cell {cell_id} from these parameters.")


def default_tolerance(project: Plan, chain: list[str], cell: Cell) -> float:
    """How far rounding may move the cell: by its unit, but well inside its interval."""
    value, low, high = cell.estimate.value or 0, cell.estimate.low, cell.estimate.high
    if cell.unit == Unit.COUNT:
        return 0
    tolerance = FINE_TOLERANCE if cell.unit in MEAN_BITS else POINTS_TOLERANCE
    if cell.unit in (
        Unit.BITS,
        Unit.RATIO,
        Unit.CHANGE_IN_RATIO,
    ):  # these have no scale of their own
        tolerance = FINE_TOLERANCE * max(abs(value), 1)
    if low is not None and high is not None:
        if any(project.jobs[name].kind == "finetune" for name in chain):
            tolerance *= TUNING_MAGNIFIES
        tolerance = min(tolerance, (high - low) / 4)
    if cell.unit in CHANGES and cell.estimate.sign:
        tolerance = min(tolerance, abs(value) / 2)
    return max(round(tolerance, 4), LAST_DIGIT)


def difference(row: Row, cell: Cell, tolerance: float, with_interval: bool) -> str | None:
    """Why the remade `cell` does not confirm the stored `row`, if it does not."""
    compared = {"value": ""}
    if with_interval:
        compared |= {"low": " for the lower bound", "high": " for the upper bound"}
    stored = Estimate(**{key: _number(row[key]) for key in ("value", "low", "high")})
    remade = as_stored(cell.estimate)
    for key, which in compared.items():
        old, new = getattr(stored, key), getattr(remade, key)
        if (old is None) != (new is None) or round(abs((old or 0) - (new or 0)), 4) > tolerance:
            return f"recomputing gives {new}{which}, not {old} (tolerance {tolerance:g})"
    if cell.unit not in CHANGES:
        return None
    if with_interval and stored.sign != remade.sign:
        return (
            f"recomputing gives {remade.value} ({remade.low} to {remade.high}), which is near the "
            f"stored {stored.value} ({stored.low} to {stored.high}), but only one of them rules "
            "out zero. Rounding decides this claim"
        )
    if stored.sign and tolerance >= abs(stored.value or 0):
        return (
            f"a tolerance of {tolerance:g} cannot tell the change of {stored.value} from its "
            "opposite. Give a smaller --tolerance"
        )
    return None


def as_stored(estimate: Estimate) -> Estimate:
    return Estimate(**{key: _number(number_as_text(number)) for key, number in estimate})


def _number(text: str) -> float | None:
    return float(text) if text else None
