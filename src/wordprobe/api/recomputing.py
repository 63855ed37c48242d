"""Making one cell again, from its raw sources."""

import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

from wordprobe import layout
from wordprobe.analyses.listing import STAGE_KINDS, make_cells
from wordprobe.errors import WordprobeError
from wordprobe.lineage.project import Project, as_written
from wordprobe.lineage.provenance import Provenance
from wordprobe.lineage.settings import changed_keys
from wordprobe.lineage.stamps import stamped_model
from wordprobe.progress import notice
from wordprobe.scores.intervals import Estimate
from wordprobe.stages.runner import run_stage
from wordprobe.storage import Row, number_as_text
from wordprobe.study.cells import CHANGES, MEAN_BITS, Cell, Unit

POINTS_TOLERANCE = 0.1
FINE_TOLERANCE = 0.001
LAST_DIGIT = 0.0001  # of a stored cell


def require_same_sources(project: Project, stages: list[Provenance]) -> None:
    """A clone or a record may lack the user's own files, or have others under their names."""
    for path, hashes in (stamp for stage in stages for stamp in stage.sources.items()):
        for name in changed_keys(hashes, project.stamp(path)):
            model = stamped_model(path)
            file = f"{project.params.source_of(model).name}/{name}" if model else as_written(name)
            raise WordprobeError(
                f"Recomputing needs {file} as the run read it, and {project.finder.home} does "
                "not have that. Copy it there."
            )


def recompute_cell(project: Project, chain: list[str], cell_id: str) -> Cell:
    """Run `chain` in a scratch folder. It is inside the project, which has room for dumps."""
    home = project.finder.home
    (home / layout.SCRATCH).mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=home / layout.SCRATCH) as scratch:
        for path in (layout.PARAMS, layout.PIPELINE):
            shutil.copyfile(path, scratch / path)
        if Path.cwd() != home:  # an experiment brings its own version of the sources in git
            shutil.copytree(".", scratch, dirs_exist_ok=True)
        with chdir(scratch):
            for name in chain:
                notice(f"Recomputing {name}")
                run_stage(project.pipeline[name], home, Path(scratch))
            for cell in make_cells(project.study(chain)):
                if cell.id == cell_id:
                    return cell
    raise WordprobeError(f"Today's code makes no cell {cell_id} from these parameters.")


def default_tolerance(project: Project, chain: list[str], cell: Cell) -> float:
    """How far rounding may move the cell: by its unit, but well inside its interval."""
    value, low, high = cell.estimate.value or 0, cell.estimate.low, cell.estimate.high
    if cell.unit == Unit.COUNT:
        return 0
    tolerance = FINE_TOLERANCE if cell.unit in MEAN_BITS else POINTS_TOLERANCE
    if cell.unit in (Unit.BITS, Unit.RATIO):  # these have no scale of their own
        tolerance = FINE_TOLERANCE * max(abs(value), 1)
    if low is not None and high is not None:
        tolerance *= max(STAGE_KINDS[project.pipeline[name].kind].magnifies for name in chain)
        tolerance = min(tolerance, (high - low) / 4)
    if cell.unit in CHANGES and cell.estimate.sign:
        tolerance = min(tolerance, abs(value) / 2)
    return max(round(tolerance, 4), LAST_DIGIT)


def difference(row: Row, cell: Cell, tolerance: float, with_interval: bool) -> str | None:
    """Why the remade `cell` does not confirm the stored `row`, if it does not."""
    compared = {"value": ""}
    if with_interval:
        compared |= {"low": " for the lower bound", "high": " for the upper bound"}
    stored = Estimate(**{key: _number(row[key]) for key in ("value", "low", "high")})
    remade = as_stored(cell.estimate)
    for key, which in compared.items():
        old, new = getattr(stored, key), getattr(remade, key)
        if (old is None) != (new is None) or round(abs((old or 0) - (new or 0)), 4) > tolerance:
            return f"recomputing gives {new}{which}, not {old} (tolerance {tolerance:g})"
    if cell.unit not in CHANGES:
        return None
    if with_interval and stored.sign != remade.sign:
        return (
            f"recomputing gives {remade.value} ({remade.low} to {remade.high}), which is near the "
            f"stored {stored.value} ({stored.low} to {stored.high}), but only one of them rules "
            "out zero. Rounding decides this claim"
        )
    if stored.sign and tolerance >= abs(stored.value or 0):
        return (
            f"a tolerance of {tolerance:g} cannot tell the change of {stored.value} from its "
            "opposite. Give a smaller --tolerance"
        )
    return None


def as_stored(estimate: Estimate) -> Estimate:
    return Estimate(**{key: _number(number_as_text(number)) for key, number in estimate})


def _number(text: str) -> float | None:
    return float(text) if text else None
