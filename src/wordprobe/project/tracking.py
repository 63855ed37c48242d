"""Mirror a report into MLflow: a run per stage, per comparison, and for the whole study.

No run is ever deleted, since it may be a colleague's.
"""

import json
import os
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from http import HTTPStatus
from pathlib import Path
from typing import Any

from filelock import FileLock

from wordprobe import layout
from wordprobe.errors import WordprobeError
from wordprobe.keys import BASE
from wordprobe.privacy import without_secrets
from wordprobe.progress import notice
from wordprobe.project.audit import edited_report
from wordprobe.project.pipeline import Project, as_written
from wordprobe.project.store import Store, run_filter
from wordprobe.report.files import read_rows
from wordprobe.runs.code import Code
from wordprobe.runs.hashes import output_hash
from wordprobe.runs.kinds import flatten
from wordprobe.runs.provenance import Lineage
from wordprobe.scores.results import TaskResult
from wordprobe.storage import Row, as_csv, digest

KEPT = "The results and the report are kept"
BUSY = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
Metrics = dict[tuple[str, int], float]  # by name and step
CURVES = "A metric under `vs_layer/` is a curve, of which a table shows only the last layer."
STAGE_NOTE = f"Each cell is a metric here, and is in the artifact cells.csv. {CURVES}"
HEADLINE = "0_headline"  # so that they sort first
STUDY_NOTE = (
    f"The metrics under `{HEADLINE}/` are at the best layer, and `_low` and `_high` bound their "
    f"95% intervals. `wordprobe compare` gives the paired interval of a difference. {CURVES}"
)
MAX_PARAM_CHARACTERS = 6000


def track(project: Project) -> None:
    lineage, rows = Lineage.load(layout.LINEAGE), list(read_rows(layout.CELLS).values())
    if lineage.format < Lineage.model_fields["format"].default:
        raise WordprobeError("The report is from an earlier release. Run `dvc repro`.")
    if edited := edited_report(lineage):
        path, fault = next(iter(edited.items()))
        raise WordprobeError(f"{path} {fault}, so it is not sent to MLflow. Run `dvc repro`.")
    experiment = os.getenv("DVC_EXP_NAME")
    stages, study = stage_runs(lineage, rows), study_run(lineage, rows, experiment)
    for run in (*stages, study):  # a run that is there already keeps the name that first made it
        run.tags["dvc_experiment"] = experiment or "workspace"
    store = Store(project.finder.home, as_written(lineage.experiment))
    try:
        added = mirror(store, stages, study)
    except Exception as error:  # MLflow passes on whatever its transport raises
        if not store.remote:
            raise WordprobeError(
                f"mlflow.db did not take the runs: {error}\n{KEPT}. After an upgrade of MLflow, "
                "run `mlflow db upgrade sqlite:///mlflow.db`. If the file is damaged, delete it, "
                "and `dvc repro` rebuilds it."
            ) from error
        notice(_why_not(store, error))
    else:
        notice(f"MLflow: {added} runs added.")


def _why_not(store: Store, error: Exception) -> str:
    """A refusal needs the user to act. An outage passes."""
    from requests import RequestException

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


@dataclass
class Run:
    name: str
    fingerprint: str
    content: str  # a hash of what it holds, which rounding may change where the fingerprint stays
    params: dict[str, Any]
    tags: dict[str, str]
    seconds: float  # that its stages took
    is_named: bool = False  # by the user, who will look for that name
    metrics: Metrics = field(default_factory=dict)
    datasets: dict[str, str] = field(default_factory=dict)
    texts: dict[str, str] = field(default_factory=dict)
    files: list[Path] = field(default_factory=list)


def run_contents(lineage: Lineage, rows: list[Row]) -> dict[str, str]:
    """For each fingerprint, a hash of what its run holds."""
    contents = {}
    for fingerprint, (stages, cells) in _by_fingerprint(lineage, rows).items():
        outputs = [lineage.stages[name].outputs for name in stages]
        contents[fingerprint] = digest([outputs, cells, _params(lineage, stages)])
    return contents


def stage_runs(lineage: Lineage, rows: list[Row]) -> list[Run]:
    runs = []
    for fingerprint, (stages, cells) in _by_fingerprint(lineage, rows).items():
        run = Run(
            name=stages[0] if len(stages) == 1 else cells[0]["cell"],
            fingerprint=fingerprint,
            content=lineage.contents[fingerprint],
            params=_params(lineage, stages),
            tags={"mlflow.note.content": STAGE_NOTE} if cells else {},
            seconds=sum(lineage.stages[name].seconds for name in stages),
            metrics=_cell_metrics(lineage, cells),
            datasets=_datasets(lineage, stages),
            texts={"cells.csv": as_csv(cells)} if cells else {},
        )
        run.tags |= _code_tags(lineage.stages[name].made_by for name in stages)
        if len(stages) == 1:
            _add_provenance(run, lineage, stages[0])
        else:
            run.tags |= _stage_tags(lineage, stages)
        runs.append(run)
    return runs


def study_run(lineage: Lineage, rows: list[Row], name: str | None) -> Run:
    fingerprints = {stage: made.fingerprint for stage, made in lineage.stages.items()}
    fingerprint = digest([fingerprints, lineage.selection])
    run = Run(
        name=name or f"workspace-{fingerprint[:7]}",
        is_named=bool(name),
        fingerprint=fingerprint,
        content=digest(lineage.files),
        params=dict(lineage.selection),
        tags=_stage_tags(lineage, lineage.stages) | _code_tags(lineage.codes(lineage.stages)),
        seconds=sum(stage.seconds for stage in lineage.stages.values()),
        datasets=_datasets(lineage, lineage.stages),
        files=[layout.LINEAGE, *map(Path, lineage.files)],
    )
    run.tags["mlflow.note.content"] = STUDY_NOTE
    for stage in lineage.stages.values():
        run.params |= stage.shown_settings()
    for key, value in flatten(json.loads(layout.SUMMARY.read_bytes())).items():
        run.metrics[key, 0] = value
    for row in rows:
        cell = lineage.cells[row["cell"]]
        if row["value"] and cell.is_headline and cell.step is not None:
            curve = f"vs_layer/{row['measure']}/{row['model']}/{row['corpus']}"
            run.metrics[curve, cell.step] = float(row["value"])
        elif cell.is_headline:
            for key in (key for key in ("value", "low", "high") if row[key]):
                suffix = "" if key == "value" else f"_{key}"
                run.metrics[f"{HEADLINE}/{row['cell']}{suffix}", 0] = float(row[key])
    return run


def _by_fingerprint(lineage: Lineage, rows: list[Row]) -> dict[str, tuple[list[str], list[Row]]]:
    """The stages and the cells of each run."""
    stages = {stage.fingerprint: [name] for name, stage in lineage.stages.items()}
    cells = defaultdict(list)
    for row in rows:
        stages.setdefault(row["fingerprint"], lineage.cells[row["cell"]].stages)
        cells[row["fingerprint"]].append(row)
    return {fingerprint: (names, cells[fingerprint]) for fingerprint, names in stages.items()}


def _params(lineage: Lineage, stages: list[str]) -> dict[str, Any]:
    """The settings of `stages` and of all before them.

    Like runs need like names, so a run's own task, model and corpus are taken out of the keys.
    """
    chain, first = lineage.chain(stages), lineage.stages[stages[0]].origins[0]
    params: dict[str, Any] = {}
    for name in chain:
        for key, value in lineage.stages[name].shown_settings().items():
            key = key.replace(f"task.{first.task or first.model}.", "task.", 1)
            key = key.replace(f"further_models.{first.model}.", "model.", 1)
            params[key.replace(f"corpus.{first.corpus}.", "corpus.", 1)] = value
    corpora = (lineage.stages[name].origins[0].corpus for name in stages)
    subjects = {
        "model": first.model or (BASE if lineage.models(chain) else ""),
        "corpus": " ".join(dict.fromkeys(filter(None, corpora))),
        "task": first.task,
    }
    return params | {key: name for key, name in subjects.items() if name}


def _cell_metrics(lineage: Lineage, rows: list[Row]) -> Metrics:
    metrics, best_layers = Metrics(), set()
    for row in filter(lambda row: row["value"], rows):
        cell = lineage.cells[row["cell"]]
        metrics[cell.metric, 0] = float(row["value"])
        if cell.step is not None:
            metrics[f"vs_layer/{row['measure']}", cell.step] = float(row["value"])
        elif not row["head"]:
            best_layers.update(row["layer"].split())
    if len(best_layers) == 1:
        metrics["best_layer", 0] = float(best_layers.pop())
    return metrics


def _add_provenance(run: Run, lineage: Lineage, name: str) -> None:
    stage = lineage.stages[name]
    origin = stage.origins[0]
    # Checkpoints, dumps and probes are named by their DVC hashes, and never copied.
    run.tags |= {f"input.{path}": md5 for path, md5 in stage.inputs.items()}
    run.tags |= {f"output.{path}": md5 for path, md5 in stage.outputs.items()}
    run.tags |= {"command": stage.command, "device": stage.device}
    run.tags |= {"products": stage.products} if stage.products else {}
    run.metrics["seconds", 0] = stage.seconds
    run.texts["provenance.json"] = stage.as_json(indent=2)
    result = origin.result
    if result.exists() and output_hash(result) == stage.outputs.get(result.as_posix()):
        run.files.append(result)
        losses = TaskResult.load(result).losses if origin.kind == "finetune" else []
        for number, values in enumerate(losses, 1):
            key = "loss" if number == 1 else f"loss_run{number}"
            run.metrics |= {(key, step): value for step, value in enumerate(values, 1)}


def _stage_tags(lineage: Lineage, stages: Iterable[str]) -> dict[str, str]:
    return {f"stage.{name.replace('@', '.')}": lineage.stages[name].fingerprint for name in stages}


def _code_tags(codes: Iterable[Code | None]) -> dict[str, str]:
    known = list(dict.fromkeys(code for code in codes if code))
    tags = {"code": "; ".join(map(str, known))}
    if len(known) == 1 and known[0].commit:
        tags["mlflow.source.git.commit"] = known[0].commit
    return tags


def _datasets(lineage: Lineage, stages: Iterable[str]) -> dict[str, str]:
    inputs = (item for name in stages for item in lineage.stages[name].inputs.items())
    return {path: md5 for path, md5 in inputs if Path(path).is_relative_to(layout.PREPARED)}


def mirror(store: Store, stages: list[Run], study: Run) -> int:
    """Add or complete the runs that the store does not hold whole, and return their number."""
    with FileLock(store.lock_file):
        wanted = [(run.name, run.fingerprint, run.content) for run in (*stages, study)]
        if store.is_unchanged_since(wanted):  # importing MLflow takes seconds
            return 0
        with store.open() as client:
            studies_id, stages_id = store.experiments(client)
            added = sum(_ensure(store, client, stages_id, run) for run in stages)
            added += _ensure(store, client, studies_id, study)
        store.remember(wanted, [studies_id, stages_id])
        return added


def _ensure(store: Store, client: Any, experiment: str, run: Run) -> bool:
    found = client.search_runs([experiment], run_filter(run.fingerprint, run.content))
    alike = [other.info for other in found if not run.is_named or other.info.run_name == run.name]
    for info in (info for info in alike if info.status == "FINISHED"):
        if store.is_in_other_project(info.artifact_uri) or client.list_artifacts(info.run_id):
            return False
    if alike:  # it was cut short, or has lost its artifacts
        info = alike[0]
    else:
        tags = run.tags | {"fingerprint": run.fingerprint, "content": run.content}
        start = int(1000 * (time.time() - run.seconds))
        info = client.create_run(experiment, start, tags, run.name).info
    if store.is_in_other_project(info.artifact_uri):
        store.keep_artifacts_here(info.run_id)
    _fill(client, info, run)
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
    end = info.start_time + int(1000 * run.seconds)
    client.set_terminated(info.run_id, end_time=end)  # last, so that it marks a whole run


def _as_text(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text[:MAX_PARAM_CHARACTERS]
