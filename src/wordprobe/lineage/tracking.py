"""Mirror runs into MLflow. No run is ever deleted: it may be a colleague's."""

import json
from typing import Any

from filelock import FileLock

from wordprobe import layout
from wordprobe.lineage.runs import Run
from wordprobe.lineage.store import Store, run_filter

MAX_PARAM_CHARACTERS = 6000


def mirror(store: Store, stages: list[Run], study: Run) -> int:
    """Add or complete the runs that the store does not hold whole, and return their number."""
    with FileLock(store.lock_file):
        wanted = [(run.name, run.fingerprint, run.content) for run in (*stages, study)]
        if store.is_unchanged_since(wanted):  # importing MLflow takes seconds
            return 0
        client = store.open()
        studies_id, stages_id = store.experiments(client)
        added = sum(_ensure(client, stages_id, run) for run in stages)
        added += _ensure(client, studies_id, study)
        store.remember(wanted)
        return added


def _ensure(client: Any, experiment: str, run: Run) -> bool:
    found = client.search_runs([experiment], run_filter(run.fingerprint, run.content))
    alike = [other.info for other in found if not run.is_named or other.info.run_name == run.name]
    if any(info.status == "FINISHED" and client.list_artifacts(info.run_id) for info in alike):
        return False
    if alike:  # it was cut short, or has lost its artifacts
        _fill(client, alike[0], run)
    else:
        tags = run.tags | {"fingerprint": run.fingerprint, "content": run.content}
        _fill(client, client.create_run(experiment, tags=tags, run_name=run.name).info, run)
    return True


def _fill(client: Any, info: Any, run: Run) -> None:
    from mlflow.entities import Dataset, DatasetInput, Metric, Param

    logged = client.get_run(info.run_id).data.params
    client.log_batch(
        info.run_id,
        # With the run's own time, a point that is sent again is not stored twice.
        metrics=[Metric(key, v, info.start_time, step) for (key, step), v in run.metrics.items()],
        params=[Param(key, _as_text(v)) for key, v in run.params.items() if key not in logged],
    )
    datasets = [
        DatasetInput(Dataset(path, md5.removesuffix(".dir"), "local", json.dumps({"uri": path})))
        for path, md5 in run.datasets.items()
    ]
    client.log_inputs(info.run_id, datasets)
    for name, text in run.texts.items():
        client.log_text(info.run_id, text, name)
    for path in run.files:
        folder = path.parent.name if path.parent in (layout.FIGURES, layout.TABLES) else None
        client.log_artifact(info.run_id, str(path), folder)
    client.set_terminated(info.run_id)  # last, so that it marks a whole run


def _as_text(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text[:MAX_PARAM_CHARACTERS]
