"""The cells, figures and tables of any run: a command's folder, a project or a record."""

from pathlib import Path

from wordprobe import layout
from wordprobe.api.text import StrPath
from wordprobe.errors import WordprobeError
from wordprobe.keys import BASE
from wordprobe.project.ownership import write_folder
from wordprobe.project.reading import Run
from wordprobe.report.files import as_markdown, picture_files, table_files
from wordprobe.report.grids import Typesetter
from wordprobe.report.page import render_exhibits
from wordprobe.runs.folder import Owner
from wordprobe.storage import Frame, digest, lies_in


def read_cells(study: StrPath | None = None) -> Frame:
    """Every number of a run's tables, a row for each, indexed by the cell's id.

    `study` is a DVC experiment, a commit, or the folder of a command, a project or a record; unless
    given, the current project. `layers` has one for each seed, and `layer` is set if they agree.
    """
    return Run.open(study).cells


def figures(study: StrPath | None = None) -> dict[str, str]:
    """Figures by name, each the text of an SVG file, which a notebook shows as a picture.

    `study` is as in `read_cells`. The folder of a single measure has short names: `heads` and
    `offsets` for `measure_attention`, and `layers` or `gaps` for `train_probes`.
    """
    return Run.open(study).figures()


def draw(record: StrPath, out: StrPath, *, overwrite: bool = False) -> Path:
    """Draw the tables and figures of a record or a command's folder: a page, LaTeX, SVG and PDF.

    Returns the page, which is `report.html` in `out`.
    """
    run = Run.open(record)
    if run.is_project:  # whose params.yaml may have changed since its run
        raise WordprobeError(f"{record} is no record. A project has all this in metrics/.")
    if (
        lies_in(Path(out), run.root / layout.METRICS)
        or Path(out).resolve() == Path(record).resolve()
    ):
        raise WordprobeError(f"{out} is among the record's own files. Choose another --out.")
    study, cells = run.for_tables()
    grids, pictures = Typesetter(study, list(study.views.values())).grids(cells), run.pictures()
    made_by = "; ".join(map(str, run.lineage.codes(run.lineage.stages))) if run.lineage else ""
    about = f"Drawn from the cells of {made_by or 'an earlier release'}."
    if made_by:
        about += " `wordprobe lineage CELL` traces each."
    files = dict([*table_files(grids), *picture_files(pictures)])
    files["tables.md"] = as_markdown(grids, {}).encode()
    files["report.html"] = render_exhibits(study.name(BASE), about, [], grids, pictures).encode()
    model = digest(run.lineage.model) if run.lineage else ""
    write_folder(out, files, Owner(command="draw", model=model), overwrite)
    return Path(out, "report.html")
