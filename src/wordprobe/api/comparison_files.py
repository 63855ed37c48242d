"""`compare --out`: the leaderboards of several studies, as a page, CSV, LaTeX and figures."""

from dataclasses import replace
from pathlib import Path

from wordprobe.analyses.comparison.boards import Board
from wordprobe.analyses.leaderboard.cells import board_cells
from wordprobe.analyses.leaderboard.figures import board_picture
from wordprobe.analyses.listing import ANALYSES
from wordprobe.api.outputs import Manifest, Owner, output_folder
from wordprobe.report.files import as_text, picture_files, table_files
from wordprobe.report.grids import Typesetter
from wordprobe.report.page import render_comparison
from wordprobe.storage import Row, as_csv, number_as_text
from wordprobe.study.cells import Cell

SHEET_FORMAT = 1


def write_comparison(
    out: Path, studies: list[str], boards: list[Board], warnings: list[str], overwrite: bool
) -> None:
    typesetter, grids, pictures, rows = Typesetter(None, ANALYSES), [], [], []
    for board in boards:
        cells = list(board_cells(board.corpus, board.models))
        remarks = " ".join([board.budgets, *(f"Warning: {text}" for text in warnings)])
        grids += [replace(grid, label=remarks) for grid in typesetter.grids(cells)]
        rows += [_row(board, cell, warnings) for cell in cells]
        if any(model.gaps for model in board.models):
            notes = (f" {model.label}: {note}." for model in board.models for note in model.notes)
            pictures.append(board_picture(board.corpus, board.models, remarks + "".join(notes)))
    files = dict([*table_files(grids), *picture_files(pictures)])
    files["comparison.csv"] = as_csv(rows).encode()
    files["comparison.html"] = render_comparison(studies, warnings, grids, pictures).encode()
    owner, earlier = Owner(command="compare"), Manifest.of(out).sha256
    is_ours = all(name.startswith(("comparison.", "leaderboard_", "pairs_")) for name in earlier)
    presumed = owner if is_ours else None
    with output_folder(out, list(files), owner, overwrite, presumed=presumed) as scratch:
        for name, content in files.items():
            (scratch / name).write_bytes(content)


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
        "format": str(SHEET_FORMAT),
    }
