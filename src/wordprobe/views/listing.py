"""The one list of measures, with the views that join several, in the order of the report."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from wordprobe.jobs import Origin
from wordprobe.keys import BASE, Params
from wordprobe.measure import Measure
from wordprobe.measures import (
    attention,
    erasure,
    floors,
    gaps,
    induce,
    knockout,
    new_words,
    steering,
    surprisal,
    tags,
    tokens,
)
from wordprobe.measures.gaps.examples import EXAMPLES
from wordprobe.measures.gaps.hard_gaps import HARD_GAPS
from wordprobe.measures.own.view import view_of_scores
from wordprobe.report.exhibits import Finding, Picture, View
from wordprobe.report.grids import Typesetter
from wordprobe.report.page import Page
from wordprobe.report.study import Cell, CellIndex, Study
from wordprobe.views.comparison import COMPARISON
from wordprobe.views.controls import CONTROLS
from wordprobe.views.further import FURTHER
from wordprobe.views.inputs import INPUTS
from wordprobe.views.leaderboard import LEADERBOARD
from wordprobe.views.series import SERIES
from wordprobe.views.tuning import TUNING

S = TypeVar("S", bound=Study)
# A view that gives the budget of a kind of job has that kind's name. A user's measures stand
# between the two lists.
CONTENTS: list[Measure | tuple[str, View]] = [
    ("series", SERIES),
    ("leaderboard", LEADERBOARD),
    tokens.MEASURE,
    gaps.MEASURE,
    ("words by layer", EXAMPLES),
    floors.MEASURE,
    attention.MEASURE,
    tags.MEASURE,
    ("hard gaps", HARD_GAPS),
    steering.MEASURE,
    new_words.MEASURE,
    ("finetune", TUNING),
    knockout.MEASURE,
    erasure.MEASURE,
    induce.MEASURE,
    surprisal.MEASURE,
]
APPENDIX = {
    "loss": CONTROLS,
    "further models": FURTHER,
    "the inputs": INPUTS,
    "for compare": COMPARISON,
}

MEASURES = {entry.name: entry for entry in CONTENTS if isinstance(entry, Measure)}
FIRST_RUN = "of the first seed or draw alone"


def _views(own: Mapping[str, View]) -> dict[str, View]:
    named = (
        (entry.name, entry.view or view_of_scores(entry.name))
        if isinstance(entry, Measure)
        else entry
        for entry in CONTENTS
    )
    return dict(named) | dict(own) | APPENDIX


VIEWS = list(_views({}).values())


def make_study(
    params: Params,
    origins: Sequence[Origin],
    root: Path,
    packages: Mapping[str, Measure] = {},
    kind: type[S] = Study,  # type: ignore[assignment]
) -> S:
    """`packages` are the user's measures whose code is loaded. Any other package is left out."""
    plain = [name for name, keys in params.measures.items() if not keys.is_package]
    own = {name: view_of_scores(name) for name in plain}
    own |= {name: measure.view or view_of_scores(name) for name, measure in packages.items()}
    result_types = {name: measure.result for name, measure in {**MEASURES, **packages}.items()}
    return kind(params, origins, root, _views(own), result_types)


def make_cells(study: Study) -> list[Cell]:
    cells: dict[str, Cell] = {}
    for name, view in study.views.items():
        own = [with_caveats(study, cell) for cell in view.cells(study)]
        if any(cell.id in cells for cell in own):  # a user's measure may borrow a table's name
            own = [replace(cell, part="/".join(filter(None, [name, cell.part]))) for cell in own]
        cells |= {cell.id: cell for cell in own}
    return list(cells.values())


def _cells_for(study: Study, view: str, cells: list[Cell]) -> list[Cell]:
    """A user's measure sees only its own cells, and no other view sees those."""
    own = study.params.measures

    def owner(cell: Cell) -> str | None:
        return next((origin.kind for origin in cell.origins if origin.kind in own), None)

    return [cell for cell in cells if owner(cell) == (view if view in own else None)]


def make_pictures(study: Study, cells: list[Cell]) -> list[Picture]:
    """A figure of a user's measure gets another name where it would take that of one of ours."""
    found = [
        (name, picture)
        for name, view in study.views.items()
        for picture in view.pictures(study, _cells_for(study, name, cells))
    ]
    taken = {picture.name for name, picture in found if name not in study.params.measures}
    pictures = []
    for name, picture in found:
        while name in study.params.measures and picture.name in taken:
            picture = replace(picture, name=f"own-{picture.name}")  # no id has a hyphen
        taken.add(picture.name)
        pictures.append(picture)
    return pictures


def make_findings(study: Study, cells: list[Cell]) -> list[Finding]:
    """Return the answer to each question that the study's results bear on."""
    findings = [
        finding
        for name, view in study.views.items()
        for finding in view.findings(study, _cells_for(study, name, cells))
    ]
    if study.params.further_models:
        findings = [
            replace(f, question=f"{study.name(BASE)}: {f.question}") if f.is_of_base else f
            for f in findings
        ]
    return findings


def make_page(
    study: Study,
    cells: list[Cell],
    findings: list[Finding],
    code: str,
    origins: dict[str, Any],
    source: tuple[Study, list[Cell]] | None = None,
) -> Page:
    """`source` has the results to draw from, if `study` has only the recorded cells."""
    views, (drawn, drawn_cells) = study.views, source or (study, cells)
    typesetter = Typesetter(study, list(views.values()))
    return Page(
        index=CellIndex(study, cells),
        typesetter=typesetter,
        code=code,
        findings=findings,
        grids=typesetter.grids(cells),
        pictures=make_pictures(drawn, drawn_cells),
        widgets=[widget for view in views.values() for widget in view.widgets(drawn)],
        notes=[note for view in views.values() for note in view.notes(drawn)],
        origins=origins,
    )


def with_caveats(study: Study, cell: Cell) -> Cell:
    """A measure that a model is listed for need not know where that model came from."""
    listed = study.params.listed_measures(cell.model)
    if not any(origin.kind in listed and origin.model == cell.model for origin in cell.origins):
        return cell
    caveats = study.caveats(cell.model)
    if study.params.runs(cell.model) > 1:
        caveats += (FIRST_RUN,)
    return replace(cell, notes=tuple(dict.fromkeys(caveats + cell.notes)))
