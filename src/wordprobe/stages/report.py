"""Turn the results into cells, and the cells into everything under metrics/."""

import json
from pathlib import Path
from typing import Any

from wordprobe import layout
from wordprobe.encoder.snapshot import Snapshot
from wordprobe.lineage.pipeline import load_pipeline
from wordprobe.lineage.provenance import Provenance
from wordprobe.lineage.record import (
    CELL_CODE,
    CellRecord,
    Lineage,
    gather,
    joint_fingerprint,
    selection,
)
from wordprobe.lineage.stamps import code_stamp
from wordprobe.lineage.store import Store, link
from wordprobe.report.cells import Cell, make_cells
from wordprobe.report.comparison import study_scores
from wordprobe.report.figures import make_pictures
from wordprobe.report.grids import PAPER_TABLES, make_grids
from wordprobe.report.markup import as_latex, as_markdown
from wordprobe.report.page import render_page
from wordprobe.report.sheet import cell_row, headline, layer_curves
from wordprobe.report.study import Study
from wordprobe.report.terminal import print_grids
from wordprobe.stages.context import Context
from wordprobe.storage import Row, as_csv, digest


def run(context: Context) -> None:
    stages = gather(load_pipeline())
    study = Study.load(context.params)
    cells = make_cells(study)
    lineage, rows = _trace(study, cells, stages)
    lineage.save(layout.LINEAGE, indent=1)
    _write(layout.CELLS, as_csv(rows))
    _write(layout.METRICS / "layers.csv", as_csv(layer_curves(rows)))
    _write(layout.SUMMARY, json.dumps(headline(cells), indent=2) + "\n")
    study_scores(study).save(layout.SCORES)

    grids, pictures = make_grids(study, cells), make_pictures(study, cells)
    for picture in pictures:
        _write(layout.FIGURES / f"{picture.name}.svg", picture.svg)
    _write(layout.METRICS / "tables.md", as_markdown(grids))
    _write(layout.METRICS / "tables.tex", as_latex(grids))
    clicks = _for_clicks(lineage, rows, Store(context.library.home).search_url())
    _write(layout.METRICS / "report.html", render_page(study, cells, grids, pictures, clicks))
    print_grids([grid for grid in grids if grid.table in (*PAPER_TABLES, "floor", "heads")])


def _trace(
    study: Study, cells: list[Cell], stages: dict[str, Provenance]
) -> tuple[Lineage, list[Row]]:
    names = {tuple(stage.command.split()[2:]): name for name, stage in stages.items()}
    rows, records = [], {}
    for cell in cells:
        own = [names[origin] for origin in cell.origins]
        rows.append(cell_row(study, cell, joint_fingerprint(stages[name] for name in own)))
        records[cell.id] = CellRecord(stages=own, row=digest(rows[-1]))
    lineage = Lineage(
        model=Snapshot.load(layout.result("snapshot")).model_dump(exclude={"format"}),
        selection=selection(study.params),
        code=code_stamp(CELL_CODE),
        stages=stages,
        cells=records,
    )
    return lineage, rows


def _for_clicks(lineage: Lineage, rows: list[Row], search_url: str) -> dict[str, Any]:
    ends = {row["fingerprint"]: lineage.cells[row["cell"]].stages for row in rows}
    return {
        "cells": {row["cell"]: [row["value"], row["fingerprint"]] for row in rows},
        "runs": {
            fingerprint: {"link": link(search_url, fingerprint), "chain": lineage.chain(own)[::-1]}
            for fingerprint, own in ends.items()
        },
        "stages": {name: list(lineage.describe(name).items()) for name in lineage.stages},
    }


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(text.encode())
