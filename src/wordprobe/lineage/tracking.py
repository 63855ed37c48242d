"""Mirror runs into MLflow. A run that is there already, by fingerprint, is left alone."""

import json
import time
from typing import Any

from filelock import FileLock

from wordprobe.lineage.runs import Run
from wordprobe.lineage.store import Store

MAX_PARAM_CHARACTERS = 6000


def mirror(store: Store, stages: list[Run], study: Run) -> int:
    """Returns the number of runs added."""
    with FileLock(store.lock_file):
        wanted = [(run.fingerprint, run.content) for run in (*stages, study)]
        if store.is_unchanged_since(wanted):  # importing MLflow takes seconds
            return 0
        client = store.open()
        studies_id, stages_id = store.experiments(client)
        added = sum(_ensure(client, stages_id, run) for run in stages)
        added += _ensure(client, studies_id, study)
        store.remember(wanted)
        return added


def _ensure(client: Any, experiment: str, run: Run) -> bool:
    found = client.search_runs([experiment], f"tags.fingerprint = '{run.fingerprint}'")
    for old in found:
        if old.data.tags.get("content") == run.content and client.list_artifacts(old.info.run_id):
            return False
    for old in found:  # cut short, or its stage was made again with another outcome
        client.delete_run(old.info.run_id)
    _log(client, experiment, run)
    return True


def _log(client: Any, experiment: str, run: Run) -> None:
    from mlflow.entities import Dataset, DatasetInput, Metric, Param

    tags = run.tags | {"fingerprint": run.fingerprint}
    run_id = client.create_run(experiment, tags=tags, run_name=run.name).info.run_id
    now = int(time.time() * 1000)
    client.log_batch(
        run_id,
        metrics=[Metric(key, value, now, step) for (key, step), value in run.metrics.items()],
        params=[Param(key, _as_text(value)) for key, value in run.params.items()],
    )
    datasets = [
        DatasetInput(Dataset(path, md5.removesuffix(".dir"), "local", json.dumps({"uri": path})))
        for path, md5 in run.datasets.items()
    ]
    client.log_inputs(run_id, datasets)
    for name, text in run.texts.items():
        client.log_text(run_id, text, name)
    for path in run.files:
        client.log_artifact(run_id, str(path), "figures" if path.suffix == ".svg" else None)
    client.set_terminated(run_id)
    client.set_tag(run_id, "content", run.content)  # last, so that it marks a whole run


def _as_text(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text[:MAX_PARAM_CHARACTERS]
