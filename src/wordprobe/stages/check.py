"""Before any work: find what is wrong or missing, and stamp the code and the sources."""

from pathlib import Path

from wordprobe.config import Params
from wordprobe.corpora.sources import Library
from wordprobe.errors import WordprobeError
from wordprobe.lineage.pipeline import load_pipeline
from wordprobe.lineage.stamps import is_stamp, make_stamp, stamp_bytes
from wordprobe.stages.context import Context


def run(context: Context) -> None:
    require_sources(context.params, context.library)
    stamps = {path for stage in load_pipeline().values() for path in stage.deps if is_stamp(path)}
    for path in stamps:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(stamp_bytes(make_stamp(path, context.params, context.library)))


def require_sources(params: Params, library: Library) -> None:
    wanted = [(f"corpus.{name}", params.corpus[name].sources) for name in params.corpora]
    wanted += [(f"task.{name}", params.task[name].data.sources) for name in params.tasks]
    missing = dict.fromkeys(
        f"  {key}: {source.path}" + (f" ({source.obtain})" if source.obtain else "")
        for key, sources in wanted
        for source in sources
        if library.is_missing(source)
    )
    if missing:
        remedy = "Put them there, or drop those names from `corpora`, `reprobe` and `tasks`."
        raise WordprobeError("\n".join(["These sources are missing:", *missing, remedy]))
