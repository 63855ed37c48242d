"""`metrics/report.html`: one file that opens offline."""

from base64 import b64encode
from collections.abc import Iterator
from typing import Any

from wordprobe.progress import counted
from wordprobe.report.cells import Cell
from wordprobe.report.drawing import TEMPLATES
from wordprobe.report.figures import Picture
from wordprobe.report.findings import make_findings
from wordprobe.report.grids import PAPER_TABLES, Grid, entry
from wordprobe.report.study import Study


def render_page(
    study: Study,
    cells: list[Cell],
    grids: list[Grid],
    pictures: list[Picture],
    lineage: dict[str, Any],
) -> str:
    """`lineage` is what report.js shows for a click."""
    return TEMPLATES.get_template("report.html").render(
        model=study.params.model.name,
        findings=make_findings(study, cells),
        paper_grids=[grid for grid in grids if grid.table in PAPER_TABLES],
        further_grids=[grid for grid in grids if grid.table not in PAPER_TABLES],
        pictures=[(p.title, b64encode(p.svg.encode()).decode()) for p in pictures],
        notes=list(_notes(study)),
        lineage=lineage,
        entry=entry,
    )


def _notes(study: Study) -> Iterator[str]:
    """Everything that was skipped, cut or repaired on the way."""
    for corpus, summary in study.corpora.items():
        sources = ", ".join(f"{name} as {encoding}" for name, encoding in summary.encodings.items())
        yield f"{corpus}: read {sources}; skipped: over max_length ({summary.too_long:,})."
        attention = study.attention[corpus]
        yield f"{corpus}, attention: {attention.sentences:,} sentences{counted(attention.notes)}."
    for task, data in study.task_data.items():
        notes = counted(data.notes | study.tasks[task].notes)
        yield f"{task}: {data.train:,} examples to train from and {data.dev:,} for dev{notes}."
