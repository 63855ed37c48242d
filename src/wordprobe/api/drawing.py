"""The cells, figures and tables of any run: a command's folder, a project or a record."""

from dataclasses import replace
from pathlib import Path

from wordprobe import layout
from wordprobe.api.text import StrPath
from wordprobe.errors import WordprobeError
from wordprobe.project.ownership import write_folder
from wordprobe.project.reading import Run
from wordprobe.report.files import as_markdown, picture_files, table_files
from wordprobe.report.page import main_results, render_page
from wordprobe.runs.folder import Owner
from wordprobe.storage import Frame, digest, lies_in

NO_ANSWERS = (
    "These results are from an earlier release, which did not store its answers. Its rules for a "
    "Yes were weaker than today's. Compute the study again to get answers."
)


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
    """Write the report of a record or a command's folder, with its tables and figures as files.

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
    page = replace(run.page(), tables_at="", figures_at="")
    if run.lineage is None or run.lineage.findings is None:
        page = replace(page, warning=NO_ANSWERS)
    files = dict([*table_files(page.grids), *picture_files(page.pictures)])
    files["tables.md"] = as_markdown(page.grids, {}).encode()
    files["results.md"] = main_results(page).encode()
    files["report.html"] = render_page(page).encode()
    model = digest(run.lineage.model) if run.lineage else ""
    write_folder(out, files, Owner(command="draw", model=model), overwrite)
    return Path(out, "report.html")
