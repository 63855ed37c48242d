"""Entering the report of a project, an experiment or a record."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wordprobe import layout
from wordprobe.api.inputs import StrPath
from wordprobe.api.tracing import require_unedited, stale_causes
from wordprobe.errors import WordprobeError
from wordprobe.lineage.experiments import WORKSPACE, entered
from wordprobe.lineage.ledger import Lineage
from wordprobe.progress import notice


@contextmanager
def entered_report(study: StrPath | None) -> Iterator[Lineage]:
    """Work among a study's files, given by its name, its folder or its `metrics`.

    Yields its lineage, after a warning if it is stale.
    """
    name, workspace = str(study or WORKSPACE), Path.cwd()
    folder = Path(name).resolve()
    is_metrics = folder.name == layout.METRICS.name and folder.is_dir()
    with entered(folder.parent if is_metrics else name) as home:
        if not layout.LINEAGE.exists():
            raise WordprobeError(
                f"{study or workspace} has no {layout.LINEAGE}. Give an experiment, a record, or "
                "a project in which `dvc repro` has run."
            )
        lineage = Lineage.load(layout.LINEAGE)
        require_unedited(lineage, layout.LINEAGE)
        is_workspace = Path.cwd() == workspace
        if causes := stale_causes(lineage, list(lineage.stages), home, with_code=is_workspace):
            notice(f"Warning: {name} is stale: {causes[0]}. This is its last run.")
        yield lineage
