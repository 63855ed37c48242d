"""The one writer: a run's results become its cells, their lineage and all else under metrics/."""

import hashlib
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wordprobe import layout
from wordprobe.jobs import Origin
from wordprobe.keys import BASE
from wordprobe.models.settings import Snapshot
from wordprobe.privacy import public_text
from wordprobe.report.exhibits import Finding
from wordprobe.report.files import as_markdown, cell_row, headline, picture_files, table_files
from wordprobe.report.latex import as_latex
from wordprobe.report.page import Page, main_results, render_page
from wordprobe.report.study import Cell, Study
from wordprobe.runs.code import code_hashes, running_code
from wordprobe.runs.kinds import selection
from wordprobe.runs.provenance import CellRecord, Lineage, Provenance, joint_fingerprint
from wordprobe.runs.stamps import cell_entries, stamped_model
from wordprobe.storage import Row, as_csv, digest, write_bytes
from wordprobe.views.listing import make_cells, make_findings, make_page
from wordprobe.views.recorded import as_recorded, details_of


@dataclass
class Report:
    study: Study
    cells: list[Cell]
    rows: list[Row]  # of cells.csv
    lineage: Lineage
    findings: list[Finding]

    @classmethod
    def of(cls, study: Study, jobs: dict[str, Provenance], with_inputs: bool = True) -> "Report":
        """Without `with_inputs`, there are only the measures' cells, and no counts of a corpus."""
        cells, params = make_cells(study), study.params
        cells = [c for c in cells if with_inputs or any(o.kind != "corpus" for o in c.origins)]
        names = {origin: name for name, job in jobs.items() for origin in job.origins}
        rows, records = [], {}
        for cell in cells:
            ends = list(dict.fromkeys(names[origin] for origin in cell.origins))
            rows.append(cell_row(study, cell, joint_fingerprint(jobs[name] for name in ends)))
            records[cell.id] = CellRecord(
                stages=ends,
                row=digest(rows[-1]),
                metric=metric_name(cell),
                step=cell.layer,
                is_headline=cell.is_headline,
                details=details_of(cell),
            )
        findings = make_findings(study, cells)
        lineage = Lineage(
            model=_snapshot(study, BASE) if params.model.name else {},
            further_models={name: _snapshot(study, name) for name in params.further_models},
            made_by=running_code(job.made_by for job in jobs.values()),
            selection=selection(params, (key for job in jobs.values() for key in job.settings)),
            code=code_hashes(cell_entries()),
            entries=cell_entries(),
            experiment=public_text(params.tracking.experiment),
            stages=jobs,
            cells=records,
            findings=list(map(as_recorded, findings)),
        )
        return cls(study, cells, rows, lineage, findings)

    def page(self, link: Callable[[str], str] | None = None) -> Page:
        """`link` gives the address in MLflow of the run with a fingerprint."""
        code = "; ".join(map(str, self.lineage.codes(self.lineage.stages)))
        origins = outline(self.lineage, self.rows, link)
        return make_page(self.study, self.cells, self.findings, code, origins)

    def files(self, page: Page | None) -> dict[Path, bytes]:
        """What goes under metrics/. Without a `page` there is no table or figure, only numbers."""
        study, cells = self.study, self.cells
        texts = {
            layout.CELLS: as_csv(self.rows),
            layout.SUMMARY: json.dumps(headline(cells), indent=2) + "\n",
            **{p: text for view in study.views.values() for p, text in view.files(study, cells)},
        }
        if page is None:
            return {path: text.encode() for path, text in texts.items()}
        texts[layout.METRICS / "tables.md"] = as_markdown(page.grids, study.in_full())
        texts[layout.METRICS / "tables.tex"] = as_latex(page.grids)
        texts[layout.MAIN_RESULTS] = main_results(page)
        texts[layout.REPORT] = render_page(page)
        files = {path: text.encode() for path, text in texts.items()}
        files |= {layout.FIGURES / name: data for name, data in picture_files(page.pictures)}
        return files | {layout.TABLES / name: data for name, data in table_files(page.grids)}

    def write(self, metrics: Path, files: dict[Path, bytes]) -> None:
        """Write `files` into the folder `metrics`, with the lineage that vouches for each."""
        for path, content in files.items():
            write_bytes(metrics / path.relative_to(layout.METRICS), content)
        md5s = {path.as_posix(): hashlib.md5(data).hexdigest() for path, data in files.items()}
        self.lineage.model_copy(update={"files": md5s}).save_sealed(metrics / layout.LINEAGE.name)


def outline(
    lineage: Lineage, rows: Iterable[Row], link: Callable[[str], str] | None = None
) -> dict[str, Any]:
    """Where each cell came from, for the page."""
    records = {row["cell"]: (row["fingerprint"], lineage.cells[row["cell"]]) for row in rows}
    ends = {fingerprint: record.stages for fingerprint, record in records.values()}
    return {
        "cells": {cell: [key, record.metric] for cell, (key, record) in records.items()},
        "runs": {
            fingerprint: _sources(lineage, lineage.chain(jobs))
            | ({"link": link(fingerprint)} if link else {})
            for fingerprint, jobs in ends.items()
        },
        "stages": {name: lineage.describe(name) for name in lineage.stages},
    }


def metric_name(cell: Cell) -> str:
    """MLflow shows only the last step of a curve, so each point is also a metric of its own."""
    return cell.measure if cell.layer is None else f"{cell.measure}/layer_{cell.layer:02}"


def _snapshot(study: Study, model: str) -> dict[str, Any]:
    return study.result(Origin("snapshot", model=model), Snapshot).model_dump(exclude={"format"})


def _sources(lineage: Lineage, chain: list[str]) -> dict[str, Any]:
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
