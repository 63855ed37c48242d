"""Mirror a project's report, and those of its finished experiments, into MLflow.

No run is ever deleted, since it may be a colleague's.
"""

import json
import os
import re
import time
from http import HTTPStatus
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from wordprobe import layout
from wordprobe.errors import WordprobeError
from wordprobe.privacy import without_secrets
from wordprobe.progress import notice
from wordprobe.project.audit import edited_report
from wordprobe.project.experiments import START, Commit, finished_commits, with_changes
from wordprobe.project.mlflow_runs import MlflowRun, stage_runs, study_run
from wordprobe.project.pipeline import Project, as_written
from wordprobe.project.reading import Run
from wordprobe.project.store import Store, run_filter
from wordprobe.runs.provenance import Lineage
from wordprobe.storage import digest

KEPT = "The results and the report are kept"
BUSY = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
# MLflow's limits.
MAX_KEY_CHARACTERS, MAX_VALUE_CHARACTERS = 250, 6000
# Any other character, and what would make a key two names for one path.
NOT_IN_KEY = re.compile(r"[^/\w.\- ]|(?<![^/])[/.]|/$")


class Mirrored(NamedTuple):
    """One report's runs."""

    stages: list[MlflowRun]
    study: MlflowRun


def track(project: Project) -> None:
    run = Run.open()
    if run.traced.format < Lineage.model_fields["format"].default:
        raise WordprobeError("The report is from an earlier release. Run `dvc repro`.")
    experiment, start = os.getenv("DVC_EXP_NAME"), os.getenv("DVC_EXP_BASELINE_REV")
    present = _runs_of(run, experiment, start)
    store = Store(project.finder.home, as_written(run.traced.experiment))
    try:
        added = mirror(store, present, start)
    except Exception as error:  # MLflow passes on whatever its transport raises
        if not store.remote:
            raise WordprobeError(f"{_why_not(store, error)} {KEPT}.") from error
        notice(_why_not(store, error))
    else:
        notice(f"MLflow: {added} runs added.")


def fill(store: Store) -> None:
    """Give the store all the results that the project has, as a fresh clone's has none."""
    present = None
    if layout.LINEAGE.exists():
        try:
            present = _runs_of(Run.open(), None, None)
        except WordprobeError as error:
            notice(f"Warning: {error}")
    try:
        mirror(store, present)
    except Exception as error:
        raise WordprobeError(_why_not(store, error)) from error


def _runs_of(run: Run, experiment: str | None, start: str | None) -> Mirrored:
    """`start` is the commit that an experiment started from."""
    lineage, root = run.traced, run.root
    if edited := edited_report(lineage, root):
        path, fault = next(iter(edited.items()))
        raise WordprobeError(f"{path} {fault}, so it is not sent to MLflow. Run `dvc repro`.")
    rows = list(run.rows().values())
    stages, study = stage_runs(lineage, rows, root), study_run(lineage, rows, root, experiment)
    for own in (*stages, study):  # a run that is there already keeps the name that first made it
        own.tags["dvc_experiment"] = experiment or "workspace"
    if experiment:
        for stage in stages:
            stage.name += f" ({experiment})"
        study = with_changes(study, run, start) if start else study
    return Mirrored(stages, study)


def _why_not(store: Store, error: Exception) -> str:
    """A refusal needs the user to act. An outage passes."""
    from requests import RequestException

    if not store.remote:
        said = str(error).partition("\n")[0]
        return (
            f"mlflow.db cannot be used: {said}\nAfter an upgrade of MLflow, "
            "run `mlflow db upgrade sqlite:///mlflow.db`. If the file is damaged, delete it, and "
            "`dvc repro` or `wordprobe ui` rebuilds it."
        )
    server = f"MLflow at {without_secrets(store.uri)}"
    cause = getattr(error, "error_code", type(error).__name__)
    missing: BaseException | None = error
    while missing and not isinstance(missing, ImportError):
        missing = missing.__cause__ or missing.__context__
    if isinstance(missing, ImportError):
        return (
            f"{server} needs a library that is missing here ({missing.name or missing}). {KEPT}. "
            "Install it, and run `dvc repro`."
        )
    if not hasattr(error, "get_http_status_code") and not isinstance(
        error, RequestException | ConnectionError | TimeoutError
    ):
        said = without_secrets(str(error))
        return f"{server} did not take the runs ({cause}: {said}). {KEPT}."
    status = error.get_http_status_code() if hasattr(error, "get_http_status_code") else None
    if status not in range(400, 500) or status in BUSY:
        return f"{server} is not answering ({cause}). {KEPT}, and the next `dvc repro` catches up."
    return (
        f"{server} refused the runs ({cause}), and will do so again. {KEPT}. Check the address "
        "and your login (MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD). If the "
        f"experiments '{store.experiment} …' are someone else's, or not a name that the server "
        "allows, set `tracking.experiment` in params.yaml. Then run `dvc repro`."
    )


def mirror(store: Store, present: Mirrored | None, start: str | None = None) -> int:
    """Add or complete the runs that the store does not hold whole, and return their number."""
    commits = finished_commits(store.home, start)
    own = [*present.stages, present.study] if present else []
    with FileLock(store.lock_file):
        wanted = [commits, [(run.name, run.fingerprint, run.content) for run in own]]
        if store.is_unchanged_since(wanted):  # importing MLflow takes seconds
            return 0
        with store.open() as client:
            ids = store.experiments(client)
            added = sum(_restore(store, client, ids, commit) for commit in commits)
            added += _add(store, client, ids, present)[0] if present else 0
        store.remember(wanted, ids)
        return added


def _restore(store: Store, client: Any, ids: list[str], commit: Commit) -> int:
    """Add the runs of a commit, unless a study says that it has them, or had and was deleted."""
    from mlflow.entities import ViewType

    tag = _as_key(f"commit.{commit.name or 'start'}.{commit.sha[:12]}")
    marked = client.search_runs(ids[:1], f"tags.`{tag}` = '{commit.sha}'", ViewType.ALL)
    if any(_is_whole(store, client, run.info) for run in marked):
        return 0
    try:
        run = Run.open(commit.sha)
        if run.has_other_parameters:
            return 0
        added, study_id = _add(store, client, ids, _runs_of(run, commit.name, commit.start))
    except WordprobeError as error:
        notice(f"MLflow does not get {commit.name or commit.sha[:7]}: {error}")
        return 0
    client.set_tag(study_id, tag, commit.sha)
    return added


def _add(store: Store, client: Any, ids: list[str], runs: Mirrored) -> tuple[int, str]:
    """The number of runs that were added, and the id of the study's."""
    added = sum(_ensure(store, client, ids[1], run)[0] for run in runs.stages)
    is_new, study_id = _ensure(store, client, ids[0], runs.study)
    return added + is_new, study_id


def _is_whole(store: Store, client: Any, info: Any) -> bool:
    if info.lifecycle_stage != "active" or store.is_in_other_project(info.artifact_uri):
        return bool(info.status == "FINISHED")
    return info.status == "FINISHED" and bool(client.list_artifacts(info.run_id))


def _ensure(store: Store, client: Any, experiment: str, run: MlflowRun) -> tuple[bool, str]:
    """Whether the run had to be added or completed, and its id."""
    found = client.search_runs([experiment], run_filter(run.fingerprint, run.content))
    if run.is_named:  # the same name may be used again, from another commit
        same = (run.name, run.tags.get(START, ""))
        found = [o for o in found if (o.info.run_name, o.data.tags.get(START, same[1])) == same]
    alike = [other.info for other in found]
    if whole := next((info for info in alike if _is_whole(store, client, info)), None):
        return False, whole.run_id
    if alike:  # it was cut short, or has lost its artifacts
        info = alike[0]
    else:
        tags = run.tags | {"fingerprint": run.fingerprint, "content": run.content}
        tags = {_as_key(key): _as_text(value) for key, value in tags.items()}
        start = int(1000 * (run.started or time.time()))
        info = client.create_run(experiment, start, tags, run.name).info
    if store.is_in_other_project(info.artifact_uri):
        store.keep_artifacts_here(info.run_id)
    _fill(client, info, run)
    return True, info.run_id


def _fill(client: Any, info: Any, run: MlflowRun) -> None:
    from mlflow.entities import Dataset, DatasetInput, Metric, Param

    logged = client.get_run(info.run_id).data.params
    params = {_as_key(key): _as_text(value) for key, value in run.params.items()}
    client.log_batch(
        info.run_id,
        # With the run's own time, a point that is sent again is not stored twice.
        metrics=[
            Metric(_as_key(k), v, info.start_time, step) for (k, step), v in run.metrics.items()
        ],
        params=[Param(key, text) for key, text in params.items() if key not in logged],
    )
    datasets = [
        DatasetInput(Dataset(path, md5.removesuffix(".dir"), "local", json.dumps({"uri": path})))
        for path, md5 in run.datasets.items()
    ]
    client.log_inputs(info.run_id, datasets)
    for name, text in run.texts.items():
        client.log_text(info.run_id, text, name)
    for path in run.files:
        is_inner = Path(*path.parts[-3:-1]) in (layout.FIGURES, layout.TABLES)
        client.log_artifact(info.run_id, str(path), path.parent.name if is_inner else None)
    end = info.start_time + int(1000 * run.seconds)
    client.set_terminated(info.run_id, end_time=end)  # last, so that it marks a whole run


def _as_key(key: str) -> str:
    """A key that MLflow takes. Each character that it would refuse is spelled by its code point."""
    key = NOT_IN_KEY.sub(lambda found: f"_{ord(found[0]):x}_", key)
    if len(key) <= MAX_KEY_CHARACTERS:
        return key
    end = f"_{digest(key)}"
    return key[: MAX_KEY_CHARACTERS - len(end)] + end


def _as_text(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text[:MAX_VALUE_CHARACTERS]
