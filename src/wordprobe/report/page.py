"""The report and a comparison, each as one file that opens offline."""

from base64 import b64encode
from dataclasses import dataclass
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from wordprobe.report.grids import Grid, Typesetter
from wordprobe.study.exhibits import Finding, Picture
from wordprobe.study.study import Study, origins_of


@dataclass(frozen=True)
class Page:
    code: str  # which commits made the numbers
    warnings: list[str]
    findings: list[Finding]
    grids: list[Grid]
    pictures: list[Picture]
    notes: list[str]
    lineage: dict[str, Any]  # what report.js shows for a click


def render_page(page: Page, study: Study, typesetter: Typesetter) -> str:
    return _template("report.html").render(
        page=page,
        model=study.params.model.name,
        entry=typesetter.entry,
        notes=typesetter.notes,
        label=lambda cells: study.label(origins_of(cells)),
    )


def render_comparison(
    studies: list[str], warnings: list[str], grids: list[Grid], pictures: list[Picture]
) -> str:
    return _template("comparison.html").render(
        studies=studies, warnings=warnings, grids=grids, pictures=pictures
    )


def _template(name: str) -> Template:
    templates = Environment(
        loader=PackageLoader("wordprobe.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["base64"] = lambda text: b64encode(text.encode()).decode()
    return templates.get_template(name)
