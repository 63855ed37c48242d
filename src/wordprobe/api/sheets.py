"""A run's cells as a data frame."""

from typing import TYPE_CHECKING

from wordprobe import layout
from wordprobe.api.inputs import StrPath
from wordprobe.api.reports import entered_report
from wordprobe.api.tracing import require_unedited
from wordprobe.errors import WordprobeError
from wordprobe.progress import notice
from wordprobe.report.sheet import SHEET_FORMAT, read_rows
from wordprobe.storage import Row, check_format, digest

if TYPE_CHECKING:
    import pandas

COLUMNS = {
    **dict.fromkeys(("table", "row", "column", "model", "corpus", "measure", "unit"), "str"),
    "layer": "Int64",
    "layers": "object",
    "head": "Int64",
    **dict.fromkeys(("value", "low", "high", "paper"), "float64"),
    **dict.fromkeys(("interval_covers", "note", "stand_in", "budget", "fingerprint"), "str"),
}


def read_cells(study: StrPath | None = None) -> "pandas.DataFrame":
    """Every number of a run's tables, a row for each, indexed by the cell's id.

    `study` is a DVC experiment, a commit, or the folder of a project or a record; unless given,
    the current project. `layers` has a layer for each seed, and `layer` is set if they agree.
    """
    import pandas

    with entered_report(study) as lineage:
        require_unedited(lineage, layout.CELLS)
        rows = read_rows(layout.CELLS)
    recorded = {cell: record.row for cell, record in lineage.cells.items()}
    if {cell: digest(row) for cell, row in rows.items()} != recorded:
        raise WordprobeError(f"{layout.CELLS} was edited. Restore it, or run `dvc repro`.")
    sheet_format = max(int(row["format"]) for row in rows.values())
    check_format(sheet_format, layout.CELLS, SHEET_FORMAT)
    if sheet_format == 1:
        notice(
            "This run is from an earlier release, which left `model`, `corpus`, `measure`, `unit` "
            "and a curve's `layer` empty. Select its cells by `table`, `row` and `column`."
        )
    table = pandas.DataFrame(map(_typed, rows.values())).set_index("cell").drop(columns="format")
    return table.reindex(columns=list(dict.fromkeys([*COLUMNS, *table]))).astype(COLUMNS)


def _typed(row: Row) -> dict[str, object]:
    layers = tuple(map(int, row["layer"].split()))
    return {name: text or None for name, text in row.items()} | {
        "layer": layers[0] if len(set(layers)) == 1 else None,
        "layers": layers,
        "head": int(row["head"]) if row["head"] else None,
    }
