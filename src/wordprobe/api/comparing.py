"""Experiments or result folders, side by side."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle
from pathlib import Path

from wordprobe.errors import WordprobeError
from wordprobe.progress import notice
from wordprobe.project.ownership import write_folder
from wordprobe.project.reading import Run
from wordprobe.report.figures import PENS
from wordprobe.report.files import as_text, picture_files, table_files
from wordprobe.report.grids import Typesetter
from wordprobe.report.page import render_exhibits
from wordprobe.report.study import Cell
from wordprobe.runs.folder import Owner
from wordprobe.storage import Frame, Row, as_csv, frame, number_as_text
from wordprobe.views.comparison import Board, compare_scores, make_boards
from wordprobe.views.leaderboard import board_cells, board_picture, in_order
from wordprobe.views.listing import VIEWS

COMPARISON_FORMAT = 1
ABOUT = "Models share a table only if they had the same sentences. Each study traces its numbers."


def compare(
    studies: Sequence[str | Path], *, out: str | Path | None = None, overwrite: bool = False
) -> Frame:
    """Word F1 by relative depth, with each study's difference from the first.

    A study is a DVC experiment or commit, a project, its `metrics`, or a command's folder
    that holds probes. A difference has an interval if the test and training sentences are the
    same; otherwise `caveat` says why not.
    The column `stale` says why a study's scores are not those of its present parameters.

    With `out`, all their models are also ranked there, as a page, CSV, LaTeX and figures.
    """
    names = list(dict.fromkeys(os.fspath(study) for study in studies))
    if len(names) < 2:
        raise WordprobeError("Give two or more different experiments or folders to compare.")
    if overwrite and out and any(Path(name).resolve() == Path(out).resolve() for name in names):
        raise WordprobeError(f"{out} is one of the studies. Choose another --out.")
    scores, stale = {}, {}
    for name in names:
        run = Run.open(name)
        scores[name], stale[name] = run.scores(), next(iter(run.stale_causes()), "")
        if not scores[name].probes and not scores[name].gaps:
            raise WordprobeError(
                f"{name} holds no probes, which are what `compare` sets side by side."
            )
        if stale[name]:
            notice(f"Warning: {name} is stale: {stale[name]}. Its scores are from before that.")
    table = frame(compare_scores(scores))
    unshared = [name for name in names if name not in table["study"].to_numpy()]
    if unshared and out is None:
        raise WordprobeError(
            f"{unshared[0]} shares no corpus with {names[0]}, or has another kind of probe. "
            "Choose another, or give --out for a table of each."
        )
    boards = make_boards(scores)
    warnings = list(_warnings(boards, names))
    for warning in warnings:
        notice(f"Warning: {warning}")
    if out is not None:
        outdated = [f"{name} is stale: {why}." for name, why in stale.items() if why]
        write_comparison(Path(out), names, boards, outdated + warnings, overwrite)
        notice(f"See {Path(out, 'comparison.html')}.")
    return table.astype({"layer": "Int64"}).assign(stale=table["study"].map(stale))


def _warnings(boards: list[Board], names: list[str]) -> Iterator[str]:
    for board in boards:
        present = {entrant.study for entrant in board.entrants}
        if absent := [name for name in names if name not in present]:
            yield f"On {board.label}, {', '.join(absent)} did not have these test sentences."
        yield from (f"On {board.label}, {text}." for text in board.warnings())


def write_comparison(
    out: Path, studies: list[str], boards: list[Board], warnings: list[str], overwrite: bool
) -> None:
    typesetter, grids, pictures, rows = Typesetter(None, VIEWS), [], [], []
    for board in boards:
        cells = list(board_cells(board.corpus, board.models))
        remarks = " ".join([board.budgets, *(f"Warning: {text}" for text in warnings)])
        grids += [
            replace(grid, name=f"{grid.table.title}: {board.label}", label=remarks)
            for grid in typesetter.grids(cells)
        ]
        rows += [_row(board, cell, warnings) for cell in cells]
        if results := {model.label: model.gaps for model in in_order(board.models) if model.gaps}:
            pens = dict(zip((model.label for model in board.models), cycle(PENS)))
            notes = (f" {model.label}: {note}." for model in board.models for note in model.notes)
            pictures.append(
                board_picture(
                    board.corpus, board.label, results, pens, ("", remarks + "".join(notes))
                )
            )
    files = dict([*table_files(grids), *picture_files(pictures)])
    files["comparison.csv"] = as_csv(rows).encode()
    page = render_exhibits(", ".join(studies), ABOUT, warnings, grids, pictures)
    files["comparison.html"] = page.encode()
    write_folder(out, files, Owner(command="compare"), overwrite)


def _row(board: Board, cell: Cell, warnings: list[str]) -> Row:
    entrant = next((e for e in board.entrants if e.model.name == cell.row), None)
    is_pair = cell.table == "pairs"
    return {
        "corpus": board.corpus,
        "study": as_text(entrant.study) if entrant else "",
        "model": as_text(cell.row_label),
        "versus": as_text(cell.column_label) if is_pair else "",
        "measure": "difference_in_bits" if is_pair else cell.column,
        **{key: number_as_text(value) for key, value in cell.estimate.model_dump().items()},
        "unit": cell.unit.value,
        "layer": " ".join(map(str, cell.layers)),
        "note": "; ".join(cell.notes),
        "budget": entrant.budget if entrant else "",
        "warning": as_text(" ".join(warnings)),
        "format": str(COMPARISON_FORMAT),
    }
