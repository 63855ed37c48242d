"""The report and a comparison, each as one file that opens offline."""

import gzip
import json
from base64 import b64encode
from dataclasses import asdict, dataclass
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from wordprobe.config import BASE
from wordprobe.privacy import public_text
from wordprobe.report.explaining import Explainer
from wordprobe.report.files import NO_FONT, table_as_csv
from wordprobe.report.folding import MOST_OPEN, folds, papers_tables
from wordprobe.report.grids import Grid, Typesetter
from wordprobe.report.latex import as_latex
from wordprobe.study.exhibits import Finding, Picture, Widget
from wordprobe.study.study import origins_of
from wordprobe.study.workings import Sheet

MOST_PDF_BYTES = 600_000  # they do not compress, so further ones are only beside the page


@dataclass(frozen=True)
class Page:
    code: str  # which commits made the numbers
    warnings: list[str]
    findings: list[Finding]
    grids: list[Grid]
    pictures: list[Picture]
    widgets: list[Widget]
    notes: list[str]
    origins: dict[str, Any]  # where each cell came from


def render_page(page: Page, sheet: Sheet, typesetter: Typesetter) -> str:
    study, numbered = sheet.study, papers_tables(page.grids)
    featured = {finding.picture for finding in page.findings} | {w.picture for w in page.widgets}
    placed = {finding.table for finding in page.findings} | {grid.slug for grid in numbered}
    rest = folds(
        study,
        (grid for grid in page.grids if grid.slug not in placed),
        (picture for picture in page.pictures if picture.name not in featured),
    )
    in_order = sorted(page.pictures, key=lambda picture: picture.name not in featured)
    return _render(
        "report.html",
        {
            "files": _files(page.grids, in_order, "tables/", "figures/"),
            "cells": Explainer(sheet, typesetter).explain(page.grids),
            "origins": page.origins,
        },
        page.pictures,
        page=page,
        model=study.name(BASE),
        source=public_text(study.params.model.name),
        label=lambda cells: study.label(origins_of(cells)),
        corpora={name: study.params.corpus[name].stand_in for name in study.params.corpora},
        in_full=study.in_full(),
        typesetter=typesetter,
        grids={grid.slug: grid for grid in page.grids},
        numbered=numbered,
        folds=rest,
        is_small=len(rest) <= MOST_OPEN,
    )


def render_comparison(
    studies: list[str], warnings: list[str], grids: list[Grid], pictures: list[Picture]
) -> str:
    data = {"files": _files(grids, pictures, "", "")}
    return _render(
        "comparison.html", data, pictures, studies=studies, warnings=warnings, grids=grids
    )


def _files(
    grids: list[Grid], pictures: list[Picture], tables: str, figures: str
) -> dict[str, dict[str, str]]:
    """What the page can save, by name: its `text` or `bytes`, and its `path` beside the page."""
    files, room = {}, MOST_PDF_BYTES
    for grid in grids:
        files[f"{grid.slug}.csv"] = {"text": table_as_csv(grid)}
        files[f"{grid.slug}.tex"] = {"text": as_latex([grid]), "path": f"{tables}{grid.slug}.tex"}
    for picture in pictures:
        svg, pdf = f"{picture.name}.svg", f"{picture.name}.pdf"
        files[svg] = {"text": picture.svg, "path": figures + svg}
        if picture.pdf:
            files[pdf], room = {"path": figures + pdf}, room - len(picture.pdf)
            if room >= 0:
                files[pdf]["bytes"] = b64encode(picture.pdf).decode()
    return files


def _render(name: str, data: dict[str, Any], pictures: list[Picture], **values: Any) -> str:
    """`data` is for the page's scripts. It repeats itself a lot, and so is compressed."""
    pointing = {picture.name: asdict(picture.pointing) for picture in pictures}
    packed = gzip.compress(json.dumps(data | {"pointing": pointing}).encode(), mtime=0)
    templates = Environment(
        loader=PackageLoader("wordprobe.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals["no_font"] = NO_FONT
    return templates.get_template(name).render(
        data=b64encode(packed).decode(),
        pictures={picture.name: picture for picture in pictures},
        **values,
    )
