"""Turn the results into cells, and the cells into everything under metrics/."""

import hashlib
import json
import shutil
from pathlib import Path
from typing import Any

from wordprobe import layout
from wordprobe.analyses.listing import ANALYSES, make_cells
from wordprobe.lineage.cache import dvc_hash
from wordprobe.lineage.code import running_code
from wordprobe.lineage.gathering import gather
from wordprobe.lineage.ledger import CellRecord, Lineage, joint_fingerprint
from wordprobe.lineage.outline import outline
from wordprobe.lineage.ownership import last_report, require_own_report, set_aside
from wordprobe.lineage.project import Project
from wordprobe.lineage.provenance import Provenance
from wordprobe.lineage.runs import metric_name, run_contents
from wordprobe.lineage.stamps import cell_code
from wordprobe.lineage.store import Store
from wordprobe.models.settings import Snapshot
from wordprobe.privacy import public_text
from wordprobe.report.files import picture_files, table_files
from wordprobe.report.grids import Typesetter
from wordprobe.report.latex import as_latex
from wordprobe.report.markdown import as_markdown
from wordprobe.report.page import Page, render_page
from wordprobe.report.sheet import cell_row, headline
from wordprobe.report.terminal import print_findings, print_grids
from wordprobe.storage import Row, as_csv, digest, link_or_copy, replacing, write_bytes
from wordprobe.study.cells import Cell
from wordprobe.study.study import Study, origins_of
from wordprobe.study.workings import Sheet
from wordprobe.upgrading.pipeline import is_outdated

OLD_PIPELINE = (
    "This project's dvc.yaml is from an earlier release, so the findings follow that release's "
    "rules, and newer analyses are left out. `wordprobe upgrade` brings it up to date."
)


def run(project: Project) -> None:
    stages, study = gather(project), project.study()
    cells = make_cells(study)
    lineage, rows = _trace(project, study, cells, stages)
    typesetter = Typesetter(study, ANALYSES)
    store = Store(project.finder.home, project.params.tracking.experiment)
    page = Page(
        code="; ".join(map(str, lineage.codes(stages))),
        warnings=[OLD_PIPELINE] if is_outdated() else [],
        findings=[finding for a in ANALYSES for finding in a.findings(study, cells)],
        grids=typesetter.grids(cells),
        pictures=[picture for a in ANALYSES for picture in a.pictures(study, cells)],
        widgets=[widget for a in ANALYSES for widget in a.widgets(study)],
        notes=[note for a in ANALYSES for note in a.notes(study)],
        origins=outline(lineage, rows, project.params, store),
    )
    texts = {
        layout.CELLS: as_csv(rows),
        layout.SUMMARY: json.dumps(headline(cells), indent=2) + "\n",
        layout.METRICS / "tables.md": as_markdown(page.grids, study.in_full()),
        layout.METRICS / "tables.tex": as_latex(page.grids),
        layout.METRICS / "report.html": render_page(page, Sheet(study, cells), typesetter),
        **{path: text for a in ANALYSES for path, text in a.files(study, cells)},
    }
    files = {path: text.encode() for path, text in texts.items()}
    files |= {layout.FIGURES / name: content for name, content in picture_files(page.pictures)}
    # An experiment keeps only declared outputs, and an older dvc.yaml lacks this one.
    if any(layout.TABLES.as_posix() in stage.outs for stage in project.pipeline.values()):
        files |= {layout.TABLES / name: content for name, content in table_files(page.grids)}
    require_own_report(project.pipeline)
    _replace_report(files, lineage)
    print_grids(page.grids)
    evidence = (cell for finding in page.findings for cell in finding.evidence.values())
    print_findings(page.findings, typesetter, study.label(origins_of(evidence)))


def _trace(
    project: Project, study: Study, cells: list[Cell], stages: dict[str, Provenance]
) -> tuple[Lineage, list[Row]]:
    names = {o: name for name, stage in project.computing.items() for o in stage.origins}
    rows, records = [], {}
    for cell in cells:
        ends = list(dict.fromkeys(names[origin] for origin in cell.origins))
        rows.append(cell_row(study, cell, joint_fingerprint(stages[name] for name in ends)))
        records[cell.id] = CellRecord(
            stages=ends,
            row=digest(rows[-1]),
            metric=metric_name(cell),
            step=cell.layer,
            is_headline=cell.is_headline,
        )
    lineage = Lineage(
        model=_snapshot(layout.result("snapshot")),
        further_models={
            name: _snapshot(layout.result("further_snapshot", name))
            for name in project.params.further_models
        },
        made_by=running_code(stage.made_by for stage in stages.values()),
        selection=project.selection(),
        code=cell_code(),
        experiment=public_text(project.params.tracking.experiment),
        stages=stages,
        cells=records,
    )
    return lineage.model_copy(update={"contents": run_contents(lineage, rows)}), rows


def _snapshot(path: Path) -> dict[str, Any]:
    return Snapshot.load(path).model_dump(exclude={"format"})


def _replace_report(files: dict[Path, bytes], lineage: Lineage) -> None:
    """The last report stands until this one is whole. The lineage vouches for each file."""
    last = last_report()
    for name, md5 in last.items():
        if Path(name).is_file() and dvc_hash(Path(name)) != md5:
            set_aside(Path(name), "was edited" if md5 else "may have been edited")
    md5s = {path.as_posix(): hashlib.md5(content).hexdigest() for path, content in files.items()}
    paths = (layout.LINEAGE, layout.FIGURES, *files, *map(Path, last))
    ours = {Path(*path.parts[:2]) for path in paths}
    with replacing(layout.METRICS) as folder:
        for path in set(layout.METRICS.glob("*")) - ours:  # the user's, or their stages'
            _carry_over(path, folder / path.name)
        for path, content in files.items():
            write_bytes(folder / path.relative_to(layout.METRICS), content)
        lineage.model_copy(update={"files": md5s}).save_sealed(folder / layout.LINEAGE.name)


def _carry_over(path: Path, target: Path) -> None:
    if path.is_symlink():
        target.symlink_to(path.readlink(), path.is_dir())
    elif path.is_dir():
        shutil.copytree(
            path, target, symlinks=True, copy_function=lambda a, b: link_or_copy(Path(a), Path(b))
        )
    else:
        link_or_copy(path, target)
