"""Turn the results into cells, and the cells into everything under metrics/."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from wordprobe import layout
from wordprobe.jobs import Origin
from wordprobe.keys import BASE, Params
from wordprobe.models.settings import Snapshot
from wordprobe.privacy import public_text
from wordprobe.project.audit import gather
from wordprobe.project.code import code_hashes, running_code
from wordprobe.project.dvc import dvc_hash
from wordprobe.project.kinds import origin_of, selection
from wordprobe.project.ownership import last_report, require_own_report, set_aside
from wordprobe.project.pipeline import Project
from wordprobe.project.provenance import CellRecord, Lineage, Provenance, joint_fingerprint
from wordprobe.project.stamps import cell_entries, stamped_model
from wordprobe.project.store import Store, link
from wordprobe.project.tracking import metric_name, run_contents
from wordprobe.report.files import as_markdown, cell_row, headline, picture_files, table_files
from wordprobe.report.latex import as_latex
from wordprobe.report.page import render_page, template
from wordprobe.report.study import Cell, Study
from wordprobe.report.terminal import print_findings
from wordprobe.storage import Row, as_csv, digest, link_or_copy, replacing, write_bytes, write_text
from wordprobe.views.examples import real_mistakes
from wordprobe.views.listing import VIEWS, make_cells, make_page


def report(project: Project) -> None:
    stages, study = gather(project), project.study()
    cells = make_cells(study)
    lineage, rows = _trace(project, study, cells, stages)
    store = Store(project.finder.home, project.params.tracking.experiment)
    code = "; ".join(map(str, lineage.codes(stages)))
    page = make_page(study, cells, code, outline(lineage, rows, project.params, store))
    texts = {
        layout.CELLS: as_csv(rows),
        layout.SUMMARY: json.dumps(headline(cells), indent=2) + "\n",
        layout.METRICS / "tables.md": as_markdown(page.grids, study.in_full()),
        layout.METRICS / "tables.tex": as_latex(page.grids),
        layout.METRICS / "report.html": render_page(page),
        **{path: text for view in VIEWS for path, text in view.files(study, cells)},
    }
    files = {path: text.encode() for path, text in texts.items()}
    files |= {layout.FIGURES / name: content for name, content in picture_files(page.pictures)}
    files |= {layout.TABLES / name: content for name, content in table_files(page.grids)}
    require_own_report(project.pipeline)
    _replace_report(files, lineage)
    write_text(layout.MISTAKES, template("local.html").render(mistakes=real_mistakes(study)))
    print_findings(page, ["The report, with the caveats and all tables, is metrics/report.html."])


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
        model=_snapshot(BASE),
        further_models={name: _snapshot(name) for name in project.params.further_models},
        made_by=running_code(stage.made_by for stage in stages.values()),
        selection=selection(
            project.params, (key for stage in stages.values() for key in stage.settings)
        ),
        code=code_hashes(cell_entries()),
        entries=cell_entries(),
        experiment=public_text(project.params.tracking.experiment),
        stages=stages,
        cells=records,
    )
    return lineage.model_copy(update={"contents": run_contents(lineage, rows)}), rows


def _snapshot(model: str) -> dict[str, Any]:
    return Snapshot.load(layout.result("snapshot", model)).model_dump(exclude={"format"})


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


def outline(lineage: Lineage, rows: list[Row], params: Params, store: Store) -> dict[str, Any]:
    _, stages_page = store.pages()
    ends = {row["fingerprint"]: lineage.cells[row["cell"]].stages for row in rows}
    return {
        "cells": {r["cell"]: [r["fingerprint"], lineage.cells[r["cell"]].metric] for r in rows},
        "runs": {
            fingerprint: _run(lineage, lineage.chain(stages))
            | {"link": link(stages_page, fingerprint, lineage.contents[fingerprint])}
            for fingerprint, stages in ends.items()
        },
        "stages": {name: _stage(lineage, name, params) for name in lineage.stages},
    }


def _run(lineage: Lineage, chain: list[str]) -> dict[str, Any]:
    stamps = (stamp for name in chain for stamp in lineage.stages[name].sources.items())
    return {
        "models": [
            model["name"] + (f", revision {model['revision']}" if model["revision"] else "")
            for model in lineage.models(chain)
        ],
        "files": sorted(
            {file for path, files in stamps if not stamped_model(path) for file in files}
        ),
        "code": list(map(str, lineage.codes(chain))),
        "chain": chain[::-1],
    }


def _stage(lineage: Lineage, name: str, params: Params) -> dict[str, Any]:
    """Without the settings that had no effect, which `wordprobe lineage` lists too."""
    described, origin = lineage.describe(name), origin_of(lineage.stages[name].command)
    unused = tuple(f"{key}." for key in _unused_keys(params, origin))
    used = {
        key: value
        for key, value in described["params"].items()
        if value not in (None, []) and not f"{key}.".startswith(unused)
    }
    return described | {"params": used}


def _unused_keys(params: Params, origin: Origin) -> Iterator[str]:
    yield "model.revisions"  # the one that was taken is among the sources
    if params.probe.recipe != "paper":
        yield "probe.paper"
    if task := params.task.get(name := origin.task or origin.model):
        if task.kind != "pretraining":
            yield f"task.{name}.training.masking"
        if task.kind != "tagging":
            yield f"task.{name}.data.labels"
        if task.kind != "tagging" or task.data.labels != "entities":
            yield from (f"task.{name}.data.entity_tags", f"task.{name}.data.join_names")
