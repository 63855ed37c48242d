"""Before any work: find what is wrong or missing, and stamp the code, settings and sources."""

from pathlib import Path

from wordprobe import layout
from wordprobe.analyses.listing import ANALYSES
from wordprobe.errors import WordprobeError
from wordprobe.lineage.cache import evict_corrupt, has_remote, hash_with_files
from wordprobe.lineage.ownership import require_replaceable, set_aside_cut_short
from wordprobe.lineage.project import Project
from wordprobe.lineage.settings import loading
from wordprobe.lineage.stamps import is_stamp, sources_by_key, stamp_bytes
from wordprobe.models.checkpoints import Checkpoint, find_at_hand
from wordprobe.models.model import try_model
from wordprobe.privacy import with_texts, without_secrets
from wordprobe.progress import notice
from wordprobe.storage import remove, write_bytes
from wordprobe.upgrading.advice import upgrade_advice


def run(project: Project) -> None:
    _check_files(project)
    set_aside_cut_short(project.pipeline)
    paths = {path for stage in project.pipeline.values() for path in stage.deps if is_stamp(path)}
    stamps = {Path(path): stamp_bytes(project.stamp(path)) for path in paths}
    remove(layout.STAMPS)  # they may be links into DVC's cache
    for path, content in stamps.items():
        write_bytes(path, content)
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
    require_replaceable(project)
    _require_private(project)
    require_sources(project)
    params = project.params
    checkpoint = find_at_hand(params.model, loading(params), project.finder.home)
    for analysis in ANALYSES:
        if checkpoint:
            analysis.check_model(params, checkpoint)
    return checkpoint


def _require_private(project: Project) -> None:
    """Refuse a dvc.yaml under which DVC would send text or a secret out."""
    remedy = "Run `wordprobe upgrade`."
    for stage in project.pipeline.values():
        if with_texts(stage.params, without_secrets) != stage.params:
            raise WordprobeError(
                f"dvc.yaml: the `params` of {stage.name} would copy a URL's query, which may be "
                f"a secret, to dvc.lock. {remedy}"
            )
        for path in filter(layout.holds_text, stage.pushed_unasked):
            if has_remote():
                raise WordprobeError(
                    f"dvc.yaml: `dvc push` would upload {path}, which holds corpus text. {remedy}"
                )


def require_sources(project: Project) -> None:
    missing = dict.fromkeys(
        f"  {key}: {source.path}" + (f" ({source.obtain})" if source.obtain else "")
        for key, source in sources_by_key(project.params)
        if project.finder.is_missing(source)
    )
    if missing:
        remedy = "Put them there, or drop those names from `corpora`, `reprobe` and `tasks`."
        raise WordprobeError("\n".join(["These sources are missing:", *missing, remedy]))
