"""Before any work: find what is wrong or missing, and stamp the code, settings and sources."""

import shutil
from pathlib import Path

from wordprobe import layout
from wordprobe.errors import WordprobeError
from wordprobe.lineage.cache import evict_corrupt, hash_with_files
from wordprobe.lineage.project import Project
from wordprobe.lineage.stamps import is_stamp, stamp_bytes
from wordprobe.progress import notice
from wordprobe.upgrading.advice import upgrade_advice


def run(project: Project) -> None:
    check_project(project)
    paths = {path for stage in project.pipeline.values() for path in stage.deps if is_stamp(path)}
    stamps = {Path(path): stamp_bytes(project.stamp(path)) for path in paths}
    shutil.rmtree(layout.STAMPS, ignore_errors=True)  # they may be links into DVC's cache
    for path, content in stamps.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    evict_corrupt(hash_with_files(layout.STAMPS)[1])


def check_project(project: Project) -> None:
    for advice in upgrade_advice():
        notice(advice)
    require_sources(project)


def require_sources(project: Project) -> None:
    params = project.params
    wanted = [(f"corpus.{name}", params.corpus[name].sources) for name in params.corpora]
    wanted += [(f"task.{name}", params.task[name].data.sources) for name in params.tasks]
    missing = dict.fromkeys(
        f"  {key}: {source.path}" + (f" ({source.obtain})" if source.obtain else "")
        for key, sources in wanted
        for source in sources
        if project.library.is_missing(source)
    )
    if missing:
        remedy = "Put them there, or drop those names from `corpora`, `reprobe` and `tasks`."
        raise WordprobeError("\n".join(["These sources are missing:", *missing, remedy]))
