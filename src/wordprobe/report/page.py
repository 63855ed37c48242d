"""`metrics/report.html`: one file that opens offline."""

from base64 import b64encode
from dataclasses import dataclass
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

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
    templates = Environment(
        loader=PackageLoader("wordprobe.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["base64"] = lambda text: b64encode(text.encode()).decode()
    return templates.get_template("report.html").render(
        page=page,
        model=study.params.model.name,
        entry=typesetter.entry,
        notes=typesetter.notes,
        label=lambda cells: study.label(origins_of(cells)),
    )
