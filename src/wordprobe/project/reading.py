"""Reading the report of a project, an experiment or a record, which runs none of its code."""

import shlex
import tarfile
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from wordprobe import layout
from wordprobe.corpora.sources import SourceFinder
from wordprobe.errors import WordprobeError
from wordprobe.progress import notice
from wordprobe.project.audit import Audit, Fault, edited_report
from wordprobe.project.code import Code, git
from wordprobe.project.pipeline import Project, as_written, workspace
from wordprobe.project.provenance import Lineage, joint_fingerprint
from wordprobe.project.records import MANIFEST, Publication, edited_files, is_record
from wordprobe.project.store import Store, link
from wordprobe.report.files import SHEET_FORMAT, read_rows
from wordprobe.storage import Frame, Row, check_format, digest, frame

WORKSPACE = "workspace"
Rows = dict[str, Row]
CELL_COLUMNS = {
    **dict.fromkeys(("table", "row", "column", "model", "corpus", "measure", "unit"), "str"),
    "layer": "Int64",
    "layers": "object",
    "head": "Int64",
    **dict.fromkeys(("value", "low", "high", "paper"), "float64"),
    **dict.fromkeys(("interval_covers", "note", "stand_in", "budget", "fingerprint"), "str"),
}


@contextmanager
def opened(study: str | Path | None) -> Iterator[SourceFinder]:
    """Where a study's files lie, and where its own sources and its MLflow store do."""
    if study in (None, WORKSPACE):
        yield workspace()
    elif (folder := Path(str(study)).resolve()).is_dir():
        root = folder.parent if folder.name == layout.METRICS.name else folder
        yield workspace() if root == Path.cwd() else SourceFinder(root, root)
    else:
        with tempfile.TemporaryDirectory() as copy:
            _export(str(study), Path(copy))
            yield SourceFinder(workspace().home, Path(copy))


def _export(name: str, folder: Path) -> None:
    """Write the files that git has for an experiment or a commit."""
    archive = folder / ".files.tar"
    git(Path(), "archive", f"--output={archive}", _commit_of(name))
    with tarfile.open(archive) as files:
        files.extraction_filter = lambda member, _: member  # a source may be a link to elsewhere
        files.extractall(folder)
    if not (folder / layout.LINEAGE).exists():
        raise WordprobeError(
            f"{name} holds no results: {layout.METRICS}/ was not committed there. To have a "
            "baseline, run `dvc repro` with its parameters, and commit params.yaml, dvc.lock and "
            f"{layout.METRICS}/. A queued experiment must have run first."
        )


def _commit_of(name: str) -> str:
    from dvc.exceptions import DvcException
    from dvc.scm import SCM, resolve_rev

    try:
        with closing(SCM(".")) as repository:
            return str(resolve_rev(repository, name))
    except DvcException as error:
        raise WordprobeError(
            f"'{name}' is no folder, and not the name of one DVC experiment or commit. "
            "`dvc exp list --all-commits` names the experiments."
        ) from error


@contextmanager
def opened_report(study: str | Path | None) -> Iterator[tuple[Path, Lineage]]:
    """A study's root and its lineage, after a warning if it is stale."""
    with opened(study) as finder:
        if not (finder.root / layout.LINEAGE).exists():
            raise WordprobeError(
                f"{study or Path.cwd()} has no {layout.LINEAGE}. Give an experiment, a record, or "
                "a project in which `dvc repro` has run."
            )
        lineage = Lineage.load(finder.root / layout.LINEAGE)
        require_unedited(lineage, layout.LINEAGE, finder.root)
        if causes := stale_causes(lineage, list(lineage.stages), finder):
            notice(f"Warning: {study or WORKSPACE} is stale: {causes[0]}. This is its last run.")
        yield finder.root, lineage


def trace_cell(cell: str, *, study: str | Path | None = None) -> dict[str, Any]:
    """Everything that a cell came from. Committed files suffice.

    `study` is a DVC experiment, a commit or a folder; unless given, the current project.
    """
    with opened(study) as finder:
        root = finder.root
        lineage, rows = read_report(root)
        require_unedited(lineage, layout.LINEAGE, root)
        record = lineage.cell(cell)
        if digest(rows.get(cell)) != record.row:
            raise WordprobeError(f"{cell} was edited in {layout.CELLS}. Run `dvc repro`.")
        chain = lineage.chain(record.stages)
        stale = stale_causes(lineage, chain, finder)
        stages = {name: as_written(lineage.describe(name), root) for name in reversed(chain)}
        models = as_written(lineage.models(chain), root)
        codes = lineage.codes(chain)
        published = Publication.load(root / MANIFEST).made_by if is_record(root) else None
        if published and not codes:  # format 1 names no commit, but its record does
            codes = [published]
            for described in stages.values():
                described.update(commit=codes[0].commit, dirty=codes[0].dirty)
        _, stages_page = Store(finder.home, as_written(lineage.experiment, root)).pages()
    if stale:
        notice(f"Warning: {study or 'the workspace'} is stale: {stale[0]}. This is its last run.")
    row = rows[cell]
    fingerprint = joint_fingerprint(lineage.stages[name] for name in record.stages)
    option = f" --study {shlex.quote(str(study))}" if study else ""
    return {
        "cell": cell,
        **{key: float(row[key]) if row[key] else None for key in ("value", "low", "high", "paper")},
        "study": str(study or WORKSPACE),
        "model": _of_each(models, "name"),
        "revision": _of_each(models, "revision"),
        "base": _of_each(models, "base_name"),
        "base_revision": _of_each(models, "base_revision"),
        "code": _in_words(codes, published),
        **{key: row[key] for key in ("stand_in", "budget", "note")},
        "stale": stale,
        "fingerprint": fingerprint,
        "mlflow": link(stages_page, fingerprint, lineage.contents.get(fingerprint)),
        "metric": record.metric,
        "remake": f"wordprobe verify {cell} --recompute{option}",
        "from": record.stages,
        "stages": stages,
    }


def _of_each(models: list[dict[str, Any]], key: str) -> str | None:
    """A cell that compares models lists them all, with a dash for one that lacks `key`."""
    values = [model.get(key) for model in models]
    return "; ".join(value or "-" for value in values) if any(values) else None


def _in_words(codes: list[Code], published: Code | None) -> str:
    ran = "; ".join(map(str, codes)) or "its commit was not recorded"
    if published is None or codes == [published]:
        return ran
    return f"{published}. That is the same code as the run's, which was at {ran}"


def read_report(root: Path) -> tuple[Lineage, Rows]:
    if not (root / layout.LINEAGE).exists():
        raise WordprobeError(f"There is no {layout.LINEAGE} here. Run `dvc repro` in a project.")
    return Lineage.load(root / layout.LINEAGE), read_rows(root / layout.CELLS)


def require_unedited(lineage: Lineage, path: Path, root: Path) -> None:
    """Refuse to show numbers from a file of the report that is not as it was written."""
    if is_record(root):
        for fault in edited_files(root):
            raise WordprobeError(f"This record is not as it was published: {fault}. Restore it.")
    elif damage := edited_report(lineage, root).get(path.as_posix()):
        raise WordprobeError(f"{path} {damage}. Run `dvc repro`.")


def stale_causes(lineage: Lineage, stages: list[str], finder: SourceFinder) -> list[str]:
    """Why these stages' results are not what the study's own parameters and sources would give.

    Only the workspace should have today's code. Any other study had that of its day.
    """
    root, with_code = finder.root, finder.root == Path()
    if is_record(root) or not all((root / f).exists() for f in (layout.PARAMS, layout.PIPELINE)):
        return []
    try:
        audit = Audit(Project.load(finder))
    except WordprobeError as error:  # which is no reason to withhold the last run
        return [f"it could not run now ({error})"]
    problems = [p for name in stages for p in audit.changed_inputs(name, lineage.stages[name])]
    problems += audit.changed_report(lineage)
    problems.sort(key=lambda problem: problem.fault is Fault.CODE)
    return list(dict.fromkeys(p.cause for p in problems if with_code or p.fault is Fault.INPUT))


def checked_rows(root: Path, lineage: Lineage) -> Rows:
    require_unedited(lineage, layout.CELLS, root)
    rows = read_rows(root / layout.CELLS)
    recorded = {cell: record.row for cell, record in lineage.cells.items()}
    if {cell: digest(row) for cell, row in rows.items()} != recorded:
        raise WordprobeError(f"{layout.CELLS} was edited. Restore it, or run `dvc repro`.")
    check_format(max(int(row["format"]) for row in rows.values()), layout.CELLS, SHEET_FORMAT)
    return rows


def cell_frame(rows: Iterable[Row]) -> Frame:
    table = frame(map(_typed, rows)).set_index("cell").drop(columns="format")
    return table.reindex(columns=list(dict.fromkeys([*CELL_COLUMNS, *table]))).astype(CELL_COLUMNS)


def _typed(row: Row) -> dict[str, object]:
    layers = tuple(map(int, row["layer"].split()))
    return {name: text or None for name, text in row.items()} | {
        "layer": layers[0] if len(set(layers)) == 1 else None,
        "layers": layers,
        "head": int(row["head"]) if row["head"] else None,
    }
