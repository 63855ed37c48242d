"""Making one cell again, from its raw sources."""

import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

from wordprobe import layout
from wordprobe.analyses.listing import STAGE_KINDS, make_cells
from wordprobe.errors import WordprobeError
from wordprobe.lineage.project import Project
from wordprobe.lineage.provenance import Provenance
from wordprobe.lineage.settings import changed_keys
from wordprobe.lineage.stamps import stamped_model
from wordprobe.progress import notice
from wordprobe.stages.runner import run_stage
from wordprobe.study.cells import MEAN_BITS, Cell, Unit

MEAN_BITS_TOLERANCE = 0.001
RELATIVE_TOLERANCE = 0.001  # for bits, which grow with the corpus


def require_same_sources(project: Project, stages: list[Provenance]) -> None:
    """A clone or a record may lack the user's own files, or have others under their names."""
    for path, hashes in (stamp for stage in stages for stamp in stage.sources.items()):
        for name in changed_keys(hashes, project.stamp(path)):
            model = stamped_model(path)
            file = f"{project.params.source_of(model).name}/{name}" if model else name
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
    if cell.unit in MEAN_BITS:
        return MEAN_BITS_TOLERANCE
    if cell.unit == Unit.BITS:
        return RELATIVE_TOLERANCE * (cell.estimate.value or 0)
    return max(STAGE_KINDS[project.pipeline[name].kind].tolerance for name in chain)
