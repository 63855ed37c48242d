"""Where a cell came from."""

import shlex
from pathlib import Path
from typing import Any

from wordprobe import layout
from wordprobe.errors import WordprobeError
from wordprobe.lineage.audit import Audit, Fault, edited_report
from wordprobe.lineage.code import Code
from wordprobe.lineage.experiments import WORKSPACE, entered
from wordprobe.lineage.ledger import Lineage, joint_fingerprint
from wordprobe.lineage.project import Project, as_written
from wordprobe.lineage.publication import MANIFEST, Publication, edited_files, is_record
from wordprobe.lineage.store import Store, link
from wordprobe.progress import notice
from wordprobe.report.sheet import read_rows
from wordprobe.storage import Row, digest

Rows = dict[str, Row]


def trace_cell(cell: str, *, study: str | Path | None = None) -> dict[str, Any]:
    """Everything that a cell came from. Committed files suffice.

    `study` is a DVC experiment, a commit or a folder; unless given, the current project.
    """
    with entered(study) as home:
        lineage, rows = read_report()
        require_unedited(lineage, layout.LINEAGE)
        record = lineage.cell(cell)
        if digest(rows.get(cell)) != record.row:
            raise WordprobeError(f"{cell} was edited in {layout.CELLS}. Run `dvc repro`.")
        chain = lineage.chain(record.stages)
        stale = stale_causes(lineage, chain, home, with_code=study in (None, WORKSPACE))
        stages = {name: as_written(lineage.describe(name)) for name in reversed(chain)}
        models = as_written(lineage.models(chain))
        codes = lineage.codes(chain)
        published = Publication.load(MANIFEST).made_by if is_record() else None
        if published and not codes:  # format 1 names no commit, but its record does
            codes = [published]
            for described in stages.values():
                described.update(commit=codes[0].commit, dirty=codes[0].dirty)
        _, stages_page = Store(home, as_written(lineage.experiment)).pages()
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


def read_report() -> tuple[Lineage, Rows]:
    if not layout.LINEAGE.exists():
        raise WordprobeError(f"There is no {layout.LINEAGE} here. Run `dvc repro` in a project.")
    return Lineage.load(layout.LINEAGE), read_rows(layout.CELLS)


def require_unedited(lineage: Lineage, path: Path) -> None:
    """Refuse to show numbers from a file of the report that is not as it was written."""
    if is_record():
        for fault in edited_files():
            raise WordprobeError(f"This record is not as it was published: {fault}. Restore it.")
    elif damage := edited_report(lineage).get(path.as_posix()):
        raise WordprobeError(f"{path} {damage}. Run `dvc repro`.")


def stale_causes(lineage: Lineage, stages: list[str], home: Path, with_code: bool) -> list[str]:
    """Why these stages' results are not what the study's own parameters and sources would give.

    Only the workspace should have today's code. Any other study had that of its day.
    """
    if is_record() or not (layout.PARAMS.exists() and layout.PIPELINE.exists()):
        return []
    try:
        audit = Audit(Project.load(home))
    except WordprobeError as error:  # which is no reason to withhold the last run
        return [f"it could not run now ({error})"]
    problems = [p for name in stages for p in audit.changed_inputs(name, lineage.stages[name])]
    problems += audit.changed_report(lineage)
    problems.sort(key=lambda problem: problem.fault is Fault.CODE)
    return list(dict.fromkeys(p.cause for p in problems if with_code or p.fault is Fault.INPUT))
