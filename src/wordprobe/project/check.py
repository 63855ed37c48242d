"""Before any work: find what is wrong or missing, and stamp the code, settings and sources."""

from pathlib import Path

from wordprobe import layout
from wordprobe.errors import WordprobeError
from wordprobe.keys import BASE
from wordprobe.models.checkpoints import Checkpoint, find_at_hand, require_pretraining_heads
from wordprobe.own_files import modules_used
from wordprobe.own_reads import changed_outside
from wordprobe.progress import notice
from wordprobe.project.audit import has_run
from wordprobe.project.code import Hashes
from wordprobe.project.kinds import loading
from wordprobe.project.ownership import require_replaceable, set_aside_cut_short
from wordprobe.project.pipeline import Project, Stage
from wordprobe.project.provenance import Provenance
from wordprobe.project.records import is_record
from wordprobe.project.stamps import (
    RERUN,
    SETTINGS,
    is_stamp,
    rerun_mark,
    sources_by_key,
    write_stamps,
)
from wordprobe.project.upgrading import anchor_lines
from wordprobe.storage import digest
from wordprobe.views.further import require_same_depth


def check_stage(project: Project) -> None:
    _check_files(project)
    set_aside_cut_short(project.pipeline)
    paths = {path for stage in project.pipeline.values() for path in stage.deps if is_stamp(path)}
    stamps = {Path(path): project.stamp(path) for path in paths}
    for stage in project.computing.values():
        if stage.kind in project.params.measures:
            (path,) = (Path(path) for path in stage.deps if is_stamp(path, SETTINGS))
            stamps[path] = stamps[path] | _rerun_mark(project, stage, path)
    write_stamps(layout.STAMPS, stamps)


def _rerun_mark(project: Project, stage: Stage, stamp: Path) -> Hashes:
    """It changes when something does that a user's measure read from outside the project."""
    if not has_run(stage):
        return rerun_mark(stamp)
    recorded = Provenance.load(stage.provenance)
    mark = recorded.stamps.get(stamp.as_posix(), {}).get(RERUN)
    if changed := changed_outside(recorded.imports, project.finder.home):
        mark = digest([mark, changed])
    return {RERUN: mark} if mark else {}


def check_project(project: Project) -> None:
    """For the commands `check` and `plan`, which can spare the seconds to try the models."""
    from wordprobe.measures.own import bound_settings, loaded
    from wordprobe.models.model import try_model
    from wordprobe.tuning.finetune import require_tunable

    params = project.params
    if is_record():  # whose params.yaml and code may be anyone's
        raise WordprobeError("This is a published record. Its README says how to repeat it.")
    models = _check_files(project)
    for measure in params.measures.values():
        code = project.finder.local(measure.code)
        with loaded(code, modules_used(code)) as function:
            bound_settings(function, measure, project.finder, params.seed)
    for checkpoint in models.values():
        try_model(checkpoint)
    for name in params.tasks:
        task = params.task[name]
        if start := models.get(params.ancestor(name)):
            try:
                require_tunable(task.kind, start, task.training)
            except WordprobeError as error:
                raise WordprobeError(f"task.{name}: {error}") from error
    _check_depths(project, {name: c.config().num_hidden_layers for name, c in models.items()})


def _check_depths(project: Project, depths: dict[str, int]) -> None:
    params = project.params
    for name, further in params.further_models.items():
        if further.tuned_from_base and {name, BASE} <= depths.keys():
            require_same_depth(name, depths[name], depths[BASE])
    for origin in (stage.origin for stage in project.computing.values() if stage.kind == "erasure"):
        depth, erasure = (
            depths.get(params.ancestor(origin.model)),
            params.erasure.get(origin.corpus),
        )
        if depth and erasure and erasure.erased_layers(depth)[-1] > depth:
            raise WordprobeError(
                f"params.yaml: erasure.{origin.corpus}.layers: the model {origin.model} has "
                f"{depth} layers. Choose 1 to {depth}."
            )


def _check_files(project: Project) -> dict[str, Checkpoint]:
    """All that needs neither torch nor the network. Returns the models that are at hand."""
    params = project.params
    if lines := anchor_lines(layout.PARAMS.read_text("utf-8-sig")):
        notice(
            f"Warning: params.yaml has YAML anchors, aliases or merges, from line {lines[0]} on. "
            "With them `dvc exp run -S` can ignore an override, or change other keys too. "
            "`wordprobe upgrade` writes them out."
        )
    require_replaceable(project)
    require_sources(project)
    models = {
        name: checkpoint
        for name in (BASE, *params.further_models)
        if (
            checkpoint := find_at_hand(
                params.source_of(name), loading(params, name), project.finder
            )
        )
    }
    for name in (name for name in params.tasks if params.task[name].kind == "pretraining"):
        start = models.get(params.ancestor(name))
        # The names in a pickle cannot be read without torch.
        if start and all(path.suffix != ".bin" for path in start.weight_files()):
            require_pretraining_heads(start)
    return models


def require_sources(project: Project) -> None:
    for name, measure in project.params.measures.items():
        if not project.finder.local(measure.code).is_file():
            raise WordprobeError(f"params.yaml: measures.{name}.code: there is no {measure.code}.")
    missing = dict.fromkeys(
        f"  {key}: {source.path}" + (f" ({source.obtain})" if source.obtain else "")
        for key, source in sources_by_key(project.params)
        if project.finder.is_missing(source)
    )
    if missing:
        remedy = "Put them there, or drop those names from `corpora`, `reprobe` and `tasks`."
        raise WordprobeError("\n".join(["These sources are missing:", *missing, remedy]))
