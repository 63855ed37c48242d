"""The cells and figures of a study, or of a folder that a one-off command wrote."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from wordprobe import layout
from wordprobe.api.outputs import (
    ATTENTION_FILE,
    CORPUS,
    GAPS_FILE,
    SCORES_FILE,
    Manifest,
    Owner,
    ProbeInputs,
    require_as_written,
    write_folder,
)
from wordprobe.api.text import StrPath
from wordprobe.errors import WordprobeError
from wordprobe.jobs import Origin
from wordprobe.keys import BASE
from wordprobe.progress import notice
from wordprobe.project.params import load_params
from wordprobe.project.provenance import Lineage
from wordprobe.project.reading import cell_frame, checked_rows, opened_report, require_unedited
from wordprobe.project.records import is_record
from wordprobe.report.figures import PENS, Drawing, Figure, Svg, panels
from wordprobe.report.files import as_markdown, picture_files, read_rows, table_files
from wordprobe.report.grids import Typesetter
from wordprobe.report.page import render_exhibits
from wordprobe.report.study import Cell
from wordprobe.scores.intervals import Estimate
from wordprobe.scores.paired import against_the_best
from wordprobe.scores.results import AttentionResult, GapResult, StudyScores
from wordprobe.scores.words import f1_replicates
from wordprobe.storage import Frame, digest, files_in, lies_in
from wordprobe.views.attention import draw_heat_maps, draw_offsets
from wordprobe.views.gaps import draw_by_layer, floor_cells, layer_cells
from wordprobe.views.listing import VIEWS, make_pictures
from wordprobe.views.recorded import Recorded
from wordprobe.views.shared import readout_notes, stage_cell
from wordprobe.views.tags import Pen, draw_layers

NamedFigures = Iterator[tuple[str, str]]


def read_cells(study: StrPath | None = None) -> Frame:
    """Every number of a run's tables, a row for each, indexed by the cell's id.

    `study` is a DVC experiment, a commit, or the folder of a project or a record; unless given,
    the current project. `layers` has a layer for each seed, and `layer` is set if they agree.
    """
    if study and "cells.csv" in Manifest.of(Path(study)).sha256:  # of `inspect` or `measure`
        require_as_written(Path(study), "cells.csv")
        return cell_frame(read_rows(Path(study, "cells.csv")).values())
    with opened_report(study) as (root, lineage):
        rows = checked_rows(root, lineage)
    if all(row["format"] == "1" for row in rows.values()):
        notice(
            "This run is from an earlier release, which left `model`, `corpus`, `measure`, `unit` "
            "and a curve's `layer` empty. Select its cells by `table`, `row` and `column`."
        )
    return cell_frame(rows.values())


def figures(study: StrPath | None = None) -> dict[str, str]:
    """Figures by name, each the text of an SVG file, which a notebook shows as a picture.

    A folder of `measure_attention` has `heads` and `offsets`, and one of `train_probes` has
    `layers` or `gaps`. Whatever `read_cells` takes has the figures of its report.
    """
    folder = Path(study or "")
    stored = [name for name in DRAWERS if (folder / name).is_file()]
    is_report = (folder / layout.LINEAGE).exists() or (folder / layout.LINEAGE.name).exists()
    if is_report or not stored:
        return {name: Svg(text) for name, text in _of_report(study)}
    require_as_written(folder, *stored)
    return {name: Svg(text) for file in stored for name, text in DRAWERS[file](folder)}


def draw(record: StrPath, out: StrPath, *, overwrite: bool = False) -> Path:
    """Draw a record's tables and figures from its cells: a page, LaTeX, SVG and PDF.

    Returns the page, which is `report.html` in `out`.
    """
    with opened_report(record) as (root, lineage):
        if not is_record(root):  # whose params.yaml may have changed since its run
            raise WordprobeError(f"{record} is no record. A project has all this in metrics/.")
        if lies_in(Path(out), root / layout.METRICS):
            raise WordprobeError(f"{out} is among the record's own files. Choose another --out.")
        recorded, cells = _recorded(root, lineage)
    grids, pictures = Typesetter(recorded, VIEWS).grids(cells), make_pictures(recorded, cells)
    made_by = "; ".join(map(str, lineage.codes(lineage.stages)))
    about = f"Drawn from the cells of {made_by}. `wordprobe lineage CELL` traces each."
    files = dict([*table_files(grids), *picture_files(pictures)])
    files["tables.md"] = as_markdown(grids, {}).encode()
    files["report.html"] = render_exhibits(recorded.name(BASE), about, [], grids, pictures).encode()
    write_folder(out, files, Owner(command="draw", model=digest(lineage.model)), overwrite)
    return Path(out, "report.html")


def _recorded(root: Path, lineage: Lineage) -> tuple[Recorded, list[Cell]]:
    if lineage.format == 1:
        raise WordprobeError("The cells of format 1 cannot be drawn. See its metrics/report.html.")
    require_unedited(lineage, layout.SCORES, root)
    params, scores = load_params(root / layout.PARAMS), StudyScores.load(root / layout.SCORES)
    recorded = Recorded(params, scores, checked_rows(root, lineage))
    return recorded, list(recorded.cells({name: c.step for name, c in lineage.cells.items()}))


def _of_report(study: StrPath | None) -> list[tuple[str, str]]:
    with opened_report(study) as (root, lineage):
        if is_record(root) and not (root / layout.FIGURES).exists():
            return [(p.name, p.svg) for p in make_pictures(*_recorded(root, lineage))]
        listed = [path for path in map(Path, lineage.files) if path.parent == layout.FIGURES]
        # Format 1 lists no files.
        paths = listed or [layout.FIGURES / name for name in files_in(root / layout.FIGURES)]
        paths = [path for path in paths if path.suffix == ".svg"]
        if not paths:
            raise WordprobeError(
                f"{study or 'This project'} has no {layout.FIGURES}. `dvc repro` draws them, and "
                "`read_cells` gives their numbers."
            )
        for path in (layout.FIGURES, *paths):  # format 1 has one hash for the folder
            require_unedited(lineage, path, root)
        return [(path.stem, (root / path).read_text("utf-8")) for path in paths]


def _of_attention(folder: Path) -> NamedFigures:
    result = AttentionResult.load(folder / ATTENTION_FILE)
    label = f"{result.characters:,} characters; protocol: {result.protocol}."
    if result.tokenization:
        label += f" {result.tokenization.describe()}"
    yield "heads", Drawing(partial(draw_heat_maps, result), label).as_svg()
    yield "offsets", Drawing(partial(draw_offsets, result, PENS[0][1]), label).as_svg()


def _of_tags(folder: Path) -> NamedFigures:
    scores, inputs = StudyScores.load(folder / SCORES_FILE), ProbeInputs.find(folder)
    doubts = inputs.text.doubts if inputs else ()
    notes = doubts + readout_notes(scores.probes[BASE][CORPUS])
    cells = [replace(cell, notes=doubts) for cell in _tag_cells(scores)]
    label = f"{scores.model}. {scores.labels[CORPUS]}{_noted(notes)}"
    yield (
        "layers",
        Drawing(partial(draw_layers, cells, {BASE: Pen(scores.model, *PENS[0])}), label).as_svg(),
    )


def _tag_cells(scores: StudyScores) -> Iterator[Cell]:
    """Those cells of a project that its figure of the layers shows."""
    result, floors = scores.probes[BASE][CORPUS], dict(scores.floors[CORPUS].f1)
    if result.tokenizer_floor:
        floors["tokenizer"] = Estimate.of(f1_replicates([result.tokenizer_floor], result.test_set))

    def cell(table: str, column: str, estimate: Estimate) -> Cell:
        origin = Origin("probe", model=BASE, corpus=CORPUS)
        return stage_cell(origin, table, CORPUS, column, "f1", estimate)

    for layer, estimates in result.layers.items():
        yield replace(cell("layers", str(layer), estimates["f1"]), layer=layer)
    for layer, estimate in against_the_best(result).items():
        yield replace(cell("behind", str(layer), estimate), layer=layer)
    for kind, estimate in floors.items():
        yield cell("floor", kind, estimate)


def _of_gaps(folder: Path) -> NamedFigures:
    result, inputs = GapResult.load(folder / GAPS_FILE), ProbeInputs.find(folder)
    origin = Origin("gaps", model=BASE, corpus=CORPUS)
    cells = [*layer_cells(origin, result), *floor_cells(origin, result)]

    def draw_gaps(figure: Figure) -> None:
        bits, f1 = panels(figure, 3.9, 2)
        draw_by_layer(cells, bits, f1, PENS[0][1])

    label = "Bands are 95% intervals."
    if result.tokenization:
        label += f" {result.tokenization.describe()}"
    if inputs:
        label = f"{inputs.model.name}. {inputs.text.budget}. {label}{_noted(inputs.text.doubts)}"
    yield "gaps", Drawing(draw_gaps, label).as_svg()


def _noted(notes: tuple[str, ...]) -> str:
    return "".join(f" Note: {note}." for note in notes)


DRAWERS: dict[str, Callable[[Path], NamedFigures]] = {
    ATTENTION_FILE: _of_attention,
    SCORES_FILE: _of_tags,
    GAPS_FILE: _of_gaps,
}
