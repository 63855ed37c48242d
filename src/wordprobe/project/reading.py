"""Reading a finished run, wherever it lies. That runs none of its code."""

import re
import shlex
import tarfile
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from wordprobe import layout, migrations
from wordprobe.corpora.sources import SourceFinder
from wordprobe.errors import WordprobeError
from wordprobe.jobs import Origin
from wordprobe.keys import BASE, Params
from wordprobe.migrations import LooseResults
from wordprobe.progress import notice
from wordprobe.project.audit import Audit, Staleness, edited_report
from wordprobe.project.pipeline import Project, as_written, workspace
from wordprobe.project.records import MANIFEST, Publication, edited_files, is_record
from wordprobe.project.store import Store, link
from wordprobe.report.exhibits import Picture
from wordprobe.report.figures import Svg
from wordprobe.report.files import CELLS_FORMAT, cell_row, read_rows
from wordprobe.report.page import Page
from wordprobe.report.study import Cell, Study
from wordprobe.runs.code import Code, git
from wordprobe.runs.folder import require_as_written
from wordprobe.runs.hashes import output_hash
from wordprobe.runs.kinds import KINDS
from wordprobe.runs.params import AllParams, load_params, read_yaml
from wordprobe.runs.plan import Plan
from wordprobe.runs.provenance import Lineage, joint_fingerprint
from wordprobe.runs.report import outline
from wordprobe.runs.trainings import find_checkpoints, recorded_checkpoints, with_checkpoints
from wordprobe.scores.results import StudyScores
from wordprobe.scores.scores import Scores
from wordprobe.settings import validated
from wordprobe.storage import Frame, Row, Stored, check_format, digest, files_in, frame
from wordprobe.views.listing import MEASURES, make_cells, make_page, make_pictures
from wordprobe.views.recorded import Recorded, recorded_cell, recorded_finding

WORKSPACE = "workspace"
STUDIES = ("", "inspect", "series", "run")  # the commands that may take several models; and none
Rows = dict[str, Row]
CELL_COLUMNS = {
    **dict.fromkeys(("table", "row", "column", "model", "corpus", "measure", "unit"), "str"),
    "layer": "Int64",
    "layers": "object",
    "head": "Int64",
    **dict.fromkeys(("value", "low", "high", "paper"), "float64"),
    **dict.fromkeys(("interval_covers", "note", "stand_in", "budget", "fingerprint"), "str"),
}


@dataclass(frozen=True)
class Run:
    """A finished run: the folder of a command, a project or a record, or a DVC experiment."""

    name: str | None  # as the user gave it; none for the current project
    finder: SourceFinder  # its root has its files, and its home its sources and its MLflow store
    lineage: Lineage | None
    loose: LooseResults | None = None  # in place of a lineage, in the folder of an earlier release
    temporary: TemporaryDirectory[str] | None = None  # that holds its files, while it is in use

    def __fspath__(self) -> str:
        """So that a run can be given wherever its folder can."""
        is_command = self.root.name == layout.RUN.name
        return str((self.root.parent if is_command else self.root).absolute())

    def __repr__(self) -> str:
        return f"Run({self.name or WORKSPACE!r})"

    @classmethod
    def open(cls, study: "str | Path | Run | None" = None) -> "Run":
        """Open a folder, a DVC experiment or a commit; unless given, the current project."""
        if isinstance(study, Run):
            return study
        name, finder, copy = None if study is None else str(study), workspace(), None
        folder = Path() if name in (None, WORKSPACE) else Path(str(study)).expanduser()
        if not folder.is_dir():
            copy = TemporaryDirectory()
            _export(str(study), finder.home, Path(copy.name))
            finder = SourceFinder(finder.home, Path(copy.name))
        else:
            whole = folder.resolve()
            roots = [whole, whole / layout.RUN]
            if whole.name == layout.METRICS.name:
                roots.append(whole.parent)
            root = next((root for root in roots if (root / layout.LINEAGE).exists()), whole)
            finder = finder if root == Path.cwd() else SourceFinder(root, root)
        if (finder.root / layout.LINEAGE).exists():
            return cls(name, finder, Lineage.load(finder.root / layout.LINEAGE), temporary=copy)
        require_as_written(folder, *migrations.LOOSE_FILES)
        if loose := LooseResults.find(folder):
            return cls(name, finder, None, loose)
        raise WordprobeError(
            f"{study or Path.cwd()} holds no results: it has no {layout.LINEAGE}. Give the folder "
            "of a command, an experiment, a record, or a project in which `dvc repro` has run."
        )

    @property
    def cells(self) -> Frame:
        """Every number of its tables, a row for each, indexed by the cell's id."""
        self._warn_if_stale()
        rows = self.rows()
        if lacking := migrations.what_cells_lack(rows.values()):
            notice(lacking)
        return cell_frame(rows.values())

    def result(self, measure: str, model: str = BASE, corpus: str | None = None) -> Stored:
        """What a measure stored. `corpus` is needed only if the run has several."""
        found = self.loose.results if self.loose else self._origins()
        known = [origin for origin in found if origin.kind not in KINDS]
        origins = [o for o in known if o.kind == measure and o.model in (model, "")]
        origins = [origin for origin in origins if corpus in (None, origin.corpus)]
        if len(origins) != 1:
            listed = "; ".join(" ".join([origin.kind, *origin.arguments]) for origin in known)
            raise WordprobeError(f"Name one measure, model and corpus of these: {listed}.")
        if self.loose:
            return self.loose.results[origins[0]]
        keys = self.params.measures.get(measure)
        kind = MEASURES[measure].result if measure in MEASURES else Scores
        if keys and keys.is_package:
            raise WordprobeError(f"Only the code of {keys.code} can read its results. Use `cells`.")
        return kind.load(self._checked_result(origins[0]))

    def figures(self) -> dict[str, str]:
        """Its figures by name, each the text of an SVG file."""
        self._warn_if_stale()
        if self.is_project or (self.lineage and (self.root / layout.FIGURES).exists()):
            found = self._stored_figures()
        else:
            found = {picture.name: picture.svg for picture in self.pictures()}
        if self.loose or self.traced.command not in STUDIES:  # one model and corpus
            found = {re.sub(f"_({BASE}-)?own$", "", name): svg for name, svg in found.items()}
        return {name: Svg(svg) for name, svg in found.items()}

    def trace(self, cell: str) -> dict[str, Any]:
        """Everything that a cell came from."""
        lineage, root = self.traced, self.root
        self.require_unedited(layout.LINEAGE)
        record, row = lineage.cell(cell), read_rows(root / layout.CELLS).get(cell, {})
        if digest(row) != record.row:
            raise WordprobeError(f"{cell} was edited in {layout.CELLS}. {self._remedy}")
        chain = lineage.chain(record.stages)
        stale = self._warn_if_stale(chain)
        stages = {name: as_written(lineage.describe(name), root) for name in reversed(chain)}
        models, codes = as_written(lineage.models(chain), root), lineage.codes(chain)
        published = Publication.load(root / MANIFEST).made_by if is_record(root) else None
        if published and not codes:  # a lineage that names no commit has that of its record
            codes = [published]
            for described in stages.values():
                described.update(commit=published.commit, dirty=published.dirty)
        fingerprint = joint_fingerprint(lineage.stages[name] for name in record.stages)
        option = f" --study {shlex.quote(self.name)}" if self.name else ""
        return {
            "cell": cell,
            **{k: float(row[k]) if row[k] else None for k in ("value", "low", "high", "paper")},
            "study": self.name or WORKSPACE,
            "model": _of_each(models, "name"),
            "revision": _of_each(models, "revision"),
            "base": _of_each(models, "base_name"),
            "base_revision": _of_each(models, "base_revision"),
            "code": _in_words(codes, published),
            **{key: row[key] for key in ("stand_in", "budget", "note")},
            "unit": row.get("unit", ""),
            "stale": stale,
            "fingerprint": fingerprint,
            "mlflow": None if lineage.command else self._link(fingerprint),
            "metric": record.metric,
            "remake": f"wordprobe verify {cell} --recompute{option}",
            "from": record.stages,
            "stages": stages,
        }

    # The rest is for wordprobe's own readers.

    @property
    def root(self) -> Path:
        return self.finder.root

    @property
    def traced(self) -> Lineage:
        """The lineage, for what cannot be done without one."""
        if self.lineage is None:
            raise WordprobeError(
                f"{self.name} is from an earlier release, whose commands recorded no lineage. "
                "Run its command again."
            )
        return self.lineage

    @property
    def is_project(self) -> bool:
        return bool(self.lineage and not self.lineage.command and not is_record(self.root))

    @cached_property
    def params(self) -> Params:
        if not self.loose:
            return with_checkpoints(load_params(self.root / layout.PARAMS), self._checkpoints)
        usual = read_yaml(layout.TEMPLATES / "presets/quick.yaml")
        names = {"corpora": ["own"], "tasks": [], "reprobe": []}
        return validated(AllParams, usual | names | self.loose.values())

    def plan(self) -> Plan:
        """What its params.yaml asks for now."""
        found = self._checkpoints
        if not is_record(self.root):
            found = find_checkpoints(load_params(self.root / layout.PARAMS), self.finder, found)
        if self.is_project:
            return Project.load(self.finder, found)
        return Plan.read(self.finder, not self.traced.command, found)

    @property
    def _checkpoints(self) -> dict[str, str]:
        return recorded_checkpoints(self.traced.further_models)

    def rows(self) -> Rows:
        """Those of cells.csv, which must be as they were written."""
        if self.loose and self.loose.cells_file:
            return read_rows(self.loose.cells_file)
        if self.loose:
            study, cells = self.for_tables()
            return {cell.id: cell_row(study, cell, "") for cell in cells}
        self.require_unedited(layout.LINEAGE, layout.CELLS)
        rows = read_rows(self.root / layout.CELLS)
        recorded = {cell: record.row for cell, record in self.traced.cells.items()}
        if {cell: digest(row) for cell, row in rows.items()} != recorded:
            raise WordprobeError(f"{layout.CELLS} was edited. Restore it. {self._remedy}")
        check_format(max(int(row["format"]) for row in rows.values()), layout.CELLS, CELLS_FORMAT)
        return rows

    def scores(self) -> StudyScores:
        """The scores of its probes, sentence by sentence."""
        if self.lineage:
            self.require_unedited(layout.SCORES)
            return StudyScores.load(self.root / layout.SCORES)
        return (self.loose and self.loose.scores) or StudyScores(
            model="", probes={}, floors={}, labels={}
        )

    def for_tables(self) -> tuple[Study, list[Cell]]:
        """Its cells as they were written, and a study that can name and label them."""
        if self.loose:
            if not self.loose.results:
                raise WordprobeError(
                    f"{self.name} is from an earlier release, which kept its cells and not its "
                    "results. `read_cells` gives those. For more, run its command again."
                )
            study = self.loose.study(self.params)
            return study, make_cells(study)
        scores, rows, cells = self.scores(), self.rows(), []
        recorded = Recorded.of(self.params, scores, rows)
        for name, record in self.traced.cells.items():
            details = record.details
            if details is None:
                details = migrations.cell_details(rows[name], record.step, recorded, scores)
            if details is not None:
                cells.append(recorded_cell(rows[name], details))
        return recorded, cells

    def pictures(self) -> list[Picture]:
        """Drawn now: from its results if it has them, and otherwise from its cells."""
        return make_pictures(*self._for_figures() or self.for_tables())

    def page(self) -> Page:
        """Its report, with the cells and the answers as they were written."""
        (study, cells), lineage = self.for_tables(), self.lineage
        if lineage is None:
            no_origins: dict[str, Any] = {"cells": {}, "runs": {}, "stages": {}}
            return make_page(study, cells, [], "an earlier release", no_origins)
        by_id = {cell.id: cell for cell in cells}
        findings = [recorded_finding(finding, by_id) for finding in lineage.findings or ()]
        code = "; ".join(map(str, lineage.codes(lineage.stages))) or "an earlier release"
        origins = outline(lineage, self.rows().values())
        return make_page(study, cells, findings, code, origins, self._for_figures())

    def _for_figures(self) -> tuple[Study, list[Cell]] | None:
        """Its results and their cells, if it is a command's folder, which keeps them."""
        if self.lineage is None or not self.lineage.command or is_record(self.root):
            return None
        for origin in self._origins():
            self._checked_result(origin)
        study = Plan.read(self.finder, False, self._checkpoints).study()
        return study, make_cells(study)

    def stale_causes(self, jobs: Iterable[str] | None = None) -> list[str]:
        """Why these jobs' results are not what the run's parameters and sources would give now.

        Only the workspace should have today's code. Any other run had that of its day.
        """
        lineage, with_code = self.lineage, self.root == Path()
        needed = [layout.PARAMS, layout.PIPELINE] if self.is_project else [layout.PARAMS]
        if not lineage or is_record(self.root) or not all((self.root / f).exists() for f in needed):
            return []
        try:
            audit = Audit(self.plan())
        except WordprobeError as error:  # which is no reason to withhold the last run
            return [f"it could not run now ({error})"]
        names = lineage.stages if jobs is None else jobs
        problems = [p for name in names for p in audit.changed_inputs(name, lineage.stages[name])]
        problems += audit.changed_report(lineage)
        problems.sort(key=lambda problem: problem.kind is Staleness.CODE)
        return list(
            dict.fromkeys(p.cause for p in problems if with_code or p.kind is Staleness.INPUT)
        )

    @cached_property
    def has_other_parameters(self) -> bool:
        """Whether its params.yaml asks for something else than its results answer."""
        try:
            plan = Plan.read(self.finder, found=self._checkpoints)
        except WordprobeError:
            return True
        return Audit(plan).has_other_parameters(self.traced)

    def require_unedited(self, *paths: Path) -> None:
        """Refuse to show numbers from a file of the report that is not as it was written."""
        if is_record(self.root):
            if fault := next(edited_files(self.root), None):
                raise WordprobeError(
                    f"This record is not as it was published: {fault}. Restore it."
                )
            return
        edited = edited_report(self.traced, self.root)
        if path := next((path for path in paths if path.as_posix() in edited), None):
            raise WordprobeError(f"{path} {edited[path.as_posix()]}. {self._remedy}")

    @property
    def _remedy(self) -> str:
        return "Run its command again." if self.traced.command else "Run `dvc repro`."

    def _warn_if_stale(self, jobs: Iterable[str] | None = None) -> list[str]:
        if causes := self.stale_causes(jobs):
            notice(
                f"Warning: {self.name or WORKSPACE} is stale: {causes[0]}. This is its last run."
            )
        return causes

    def _origins(self) -> dict[Origin, dict[str, str]]:
        """Each result, with the hashes of all that its job wrote."""
        return {o: job.outputs for job in self.traced.stages.values() for o in job.origins}

    def _checked_result(self, origin: Origin) -> Path:
        written = self._origins()[origin]
        for path, _ in migrations.result_files(origin):
            md5, file = written.get(path.as_posix()), self.root / path
            if md5 and file.is_file() and output_hash(file) == md5:
                return file
        raise WordprobeError(
            f"{self.root / origin.result} is missing, or was edited. {self._remedy}"
        )

    def _stored_figures(self) -> dict[str, str]:
        listed = [path for path in map(Path, self.traced.files) if path.parent == layout.FIGURES]
        paths = listed or [layout.FIGURES / name for name in files_in(self.root / layout.FIGURES)]
        if not (paths := [path for path in paths if path.suffix == ".svg"]):
            raise WordprobeError(
                f"{self.name or 'This project'} has no {layout.FIGURES}. `dvc repro` draws them, "
                "and `read_cells` gives their numbers."
            )
        self.require_unedited(layout.LINEAGE, layout.FIGURES, *paths)
        return {path.stem: (self.root / path).read_text("utf-8") for path in paths}

    def _link(self, fingerprint: str) -> str:
        lineage = self.traced
        _, stages_page = Store(self.finder.home, as_written(lineage.experiment, self.root)).pages()
        return link(stages_page, fingerprint, lineage.contents.get(fingerprint))


def trace_cell(cell: str, *, study: str | Path | None = None) -> dict[str, Any]:
    """Return the model, data, settings and code that produced a cell.

    `study` is a DVC experiment, a commit or a folder; unless given, the current project.
    """
    return Run.open(study).trace(cell)


def _export(name: str, home: Path, folder: Path) -> None:
    """Write the files that git has for an experiment or a commit."""
    archive = folder / ".files.tar"
    git(home, "archive", f"--output={archive}", _commit_of(name, home))
    with tarfile.open(archive) as files:
        files.extraction_filter = lambda member, _: member  # a source may be a link to elsewhere
        files.extractall(folder)
    if not (folder / layout.LINEAGE).exists():
        raise WordprobeError(
            f"{name} holds no results: {layout.METRICS}/ was not committed there. To have a "
            "baseline, run `dvc repro` with its parameters, and commit params.yaml, dvc.lock and "
            f"{layout.METRICS}/. A queued experiment must have run first."
        )


def _commit_of(name: str, home: Path) -> str:
    from dvc.exceptions import DvcException
    from dvc.scm import SCM, resolve_rev

    try:
        with closing(SCM(str(home))) as repository:
            return str(resolve_rev(repository, name))
    except DvcException as error:
        raise WordprobeError(
            f"'{name}' is no folder, and not the name of one DVC experiment or commit. "
            "`dvc exp list --all-commits` names the experiments."
        ) from error


def _of_each(models: list[dict[str, Any]], key: str) -> str | None:
    """A cell that compares models lists them all, with a dash for one that lacks `key`."""
    values = [model.get(key) for model in models]
    return "; ".join(value or "-" for value in values) if any(values) else None


def _in_words(codes: list[Code], published: Code | None) -> str:
    ran = "; ".join(map(str, codes)) or "its commit was not recorded"
    if published is None or codes == [published]:
        return ran
    return f"{published}. That is the same code as the run's, which was at {ran}"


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
