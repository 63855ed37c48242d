"""Before any work: find what is wrong or missing, and stamp the code, settings and sources."""

import shutil
from pathlib import Path

from wordprobe import layout
from wordprobe.analyses.listing import ANALYSES
from wordprobe.encoder.checkpoints import Checkpoint
from wordprobe.encoder.preflight import find_at_hand, try_model
from wordprobe.errors import WordprobeError
from wordprobe.lineage.cache import evict_corrupt, hash_with_files
from wordprobe.lineage.project import Project
from wordprobe.lineage.settings import loading
from wordprobe.lineage.stamps import is_stamp, stamp_bytes
from wordprobe.progress import notice
from wordprobe.upgrading.advice import upgrade_advice


def run(project: Project) -> None:
    _check_files(project)
    paths = {path for stage in project.pipeline.values() for path in stage.deps if is_stamp(path)}
    stamps = {Path(path): stamp_bytes(project.stamp(path)) for path in paths}
    shutil.rmtree(layout.STAMPS, ignore_errors=True)  # they may be links into DVC's cache
    for path, content in stamps.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    evict_corrupt(hash_with_files(layout.STAMPS)[1])


def check_project(project: Project) -> None:
    """For the commands `check` and `plan`, which can spare the seconds to try the model."""
    params, checkpoint = project.params, _check_files(project)
    if checkpoint:
        try_model(checkpoint)
        for analysis in ANALYSES:
            analysis.try_model(params, checkpoint)
    for name in params.further_models:
        further = find_at_hand(params.source_of(name), loading(params, name), project.finder.home)
        if further:
            try_model(further)
        if further and checkpoint:
            for analysis in ANALYSES:
                analysis.try_further(params, name, further, checkpoint)


def _check_files(project: Project) -> Checkpoint | None:
    """All that needs neither torch nor the network. Returns the model, if it is at hand."""
    for advice in upgrade_advice():
        notice(advice)
    require_sources(project)
    params = project.params
    checkpoint = find_at_hand(params.model, loading(params), project.finder.home)
    for analysis in ANALYSES:
        if checkpoint:
            analysis.check_model(params, checkpoint)
    return checkpoint


def require_sources(project: Project) -> None:
    params = project.params
    wanted = [(f"corpus.{name}", params.corpus[name].sources) for name in params.corpora]
    wanted += [(f"task.{name}", params.task[name].data.sources) for name in params.tasks]
    missing = dict.fromkeys(
        f"  {key}: {source.path}" + (f" ({source.obtain})" if source.obtain else "")
        for key, sources in wanted
        for source in sources
        if project.finder.is_missing(source)
    )
    if missing:
        remedy = "Put them there, or drop those names from `corpora`, `reprobe` and `tasks`."
        raise WordprobeError("\n".join(["These sources are missing:", *missing, remedy]))
