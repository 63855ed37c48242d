"""Before any work: find what is wrong or missing, and stamp the code, settings and sources."""

from pathlib import Path

from wordprobe import layout
from wordprobe.errors import WordprobeError
from wordprobe.keys import BASE
from wordprobe.measures.own.compute import loaded
from wordprobe.models.checkpoints import Checkpoint, find_at_hand, require_pretraining_heads
from wordprobe.own_reads import changed_outside
from wordprobe.progress import notice
from wordprobe.project.audit import has_run
from wordprobe.project.dvc import evict_corrupt
from wordprobe.project.ownership import require_replaceable, set_aside_cut_short
from wordprobe.project.pipeline import RERUN, Project, Stage, rerun_mark
from wordprobe.project.records import is_record
from wordprobe.project.upgrading import anchor_lines
from wordprobe.runs.code import Hashes
from wordprobe.runs.hashes import hash_with_files
from wordprobe.runs.kinds import loading, measure_settings
from wordprobe.runs.provenance import Provenance
from wordprobe.runs.running import keep_finished
from wordprobe.runs.stamps import is_stamp, sources_by_key, stamp_bytes
from wordprobe.runs.trainings import recorded_checkpoints
from wordprobe.storage import digest, remove, write_bytes
from wordprobe.views.further import require_same_depth
from wordprobe.views.listing import MEASURES


def check_stage(project: Project) -> None:
    _check_files(project)
    # DVC deletes all the outputs of a stage, also those that only a part of it must make again.
    found = [job for job in project.jobs.values() if job.origin.is_found_snapshot]
    keep_finished(Path(), found + project.measure_jobs, layout.FINISHED)
    set_aside_cut_short(project.pipeline)
    models = {name: dict(model) for name, model in project.params.further_models.items()}
    stamps = {layout.FOUND_CHECKPOINTS: recorded_checkpoints(models)}
    for stage in project.pipeline.values():
        for path in filter(is_stamp, stage.deps):
            stamps[Path(path)] = project.stamp(path) | _next_mark(project, stage, Path(path))
    remove(layout.STAMPS)  # they may be links into DVC's cache
    for file, stamp in stamps.items():
        write_bytes(file, stamp_bytes(stamp))
    evict_corrupt(hash_with_files(layout.STAMPS)[1])


def _next_mark(project: Project, stage: Stage, stamp: Path) -> Hashes:
    """It changes when something does that a user's measure read from outside the project."""
    jobs = project.jobs_of(stage) if stamp.is_relative_to(layout.STAGE_STAMPS) else []
    own = (job for job in jobs if job.kind in project.params.measures and has_run(job))
    read = (Provenance.load(job.origin.provenance).imports for job in own)
    changed = [changed_outside(imports, project.finder.home) for imports in read]
    return {RERUN: digest([rerun_mark(stamp), changed])} if any(changed) else rerun_mark(stamp)


def check_project(project: Project) -> None:
    """For the commands `check` and `plan`, which can spare the seconds to try the models."""
    from wordprobe.models.model import try_model
    from wordprobe.tuning.finetune import require_tunable

    params = project.params
    if is_record():  # whose params.yaml and code may be anyone's
        raise WordprobeError("This is a published record. Its README says how to repeat it.")
    models = _check_files(project)
    for name, keys in params.measures.items():
        with loaded(name, keys, project.finder):
            pass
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
    for origin in (job.origin for job in project.jobs.values() if job.kind in MEASURES):
        check, depth = MEASURES[origin.kind].check, depths.get(params.ancestor(origin.model))
        if check and depth:
            key, settings = measure_settings(origin, params)
            if problem := check(settings, origin.model, depth):
                raise WordprobeError(f"params.yaml: {key}.{problem}")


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
        for name in params.given_models()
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
        code = f"{measure.code}/__init__.py" if measure.is_package else measure.code
        if not project.finder.local(code).is_file():
            raise WordprobeError(f"params.yaml: measures.{name}.code: there is no {measure.code}.")
    missing = dict.fromkeys(
        f"  {key}: {source.path}" + (f" ({source.obtain})" if source.obtain else "")
        for key, source in sources_by_key(project.params)
        if project.finder.is_missing(source)
    )
    if missing:
        remedy = "Put them there, or drop those names from `corpora`, `reprobe` and `tasks`."
        raise WordprobeError("\n".join(["These sources are missing:", *missing, remedy]))
