"""What MLflow should hold for a study: a run per stage, per comparison, and for the whole."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from wordprobe import layout
from wordprobe.analyses.listing import STAGE_KINDS
from wordprobe.config import BASE
from wordprobe.lineage.cache import dvc_hash
from wordprobe.lineage.code import Code
from wordprobe.lineage.ledger import Lineage
from wordprobe.lineage.pipeline import origin_of
from wordprobe.lineage.settings import flatten
from wordprobe.storage import Row, as_csv, digest
from wordprobe.study.cells import Cell

Metrics = dict[tuple[str, int], float]  # by name and step
CURVES = "A metric under `vs_layer/` is a curve, of which a table shows only the last layer."
STAGE_NOTE = f"Each cell is a metric here, and is in the artifact cells.csv. {CURVES}"
STUDY_NOTE = f"The headline metrics are at the best layer. {CURVES}"


@dataclass
class Run:
    name: str
    fingerprint: str
    content: str  # a hash of what it holds, which rounding may change where the fingerprint stays
    params: dict[str, Any]
    tags: dict[str, str]
    is_named: bool = False  # by the user, who will look for that name
    metrics: Metrics = field(default_factory=dict)
    datasets: dict[str, str] = field(default_factory=dict)
    texts: dict[str, str] = field(default_factory=dict)
    files: list[Path] = field(default_factory=list)


def metric_name(cell: Cell) -> str:
    """MLflow shows only the last step of a curve, so each point is also a metric of its own."""
    return cell.measure if cell.layer is None else f"{cell.measure}/layer_{cell.layer:02}"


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
            metrics=_cell_metrics(lineage, cells),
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
        files=[layout.LINEAGE, *map(Path, lineage.files)],
    )
    run.tags["mlflow.note.content"] = STUDY_NOTE
    for stage in lineage.stages.values():
        run.params |= stage.shown_settings()
        run.datasets |= _datasets(stage.inputs)
    for key, value in flatten(json.loads(layout.SUMMARY.read_bytes())).items():
        run.metrics[key, 0] = value
    for row in rows:
        cell = lineage.cells[row["cell"]]
        if row["value"] and cell.is_headline and cell.step is not None:
            curve = f"vs_layer/{row['measure']}/{row['model']}/{row['corpus']}"
            run.metrics[curve, cell.step] = float(row["value"])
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
    chain, first = lineage.chain(stages), origin_of(lineage.stages[stages[0]].command)
    params: dict[str, Any] = {}
    for name in chain:
        for key, value in lineage.stages[name].shown_settings().items():
            key = key.replace(f"task.{first.task or first.model}.", "task.", 1)
            key = key.replace(f"further_models.{first.model}.", "model.", 1)
            params[key.replace(f"corpus.{first.corpus}.", "corpus.", 1)] = value
    corpora = (origin_of(lineage.stages[name].command).corpus for name in stages)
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
    origin = origin_of(stage.command)
    # Checkpoints, dumps and probes are named by their DVC hashes, and never copied.
    run.tags |= {f"input.{path}": md5 for path, md5 in stage.inputs.items()}
    run.tags |= {f"output.{path}": md5 for path, md5 in stage.outputs.items()}
    run.tags |= {"command": stage.command, "device": stage.device}
    run.tags |= {"products": stage.products} if stage.products else {}
    run.metrics["seconds", 0] = stage.seconds
    run.datasets = _datasets(stage.inputs)
    run.texts["provenance.json"] = stage.as_json(indent=2)
    result, curves = layout.result(origin.kind, *origin.arguments), STAGE_KINDS[origin.kind].curves
    if result.exists() and dvc_hash(result) == stage.outputs.get(result.as_posix()):
        run.files.append(result)
        for key, values in curves(result).items() if curves else ():
            run.metrics |= {(key, step): value for step, value in enumerate(values, 1)}


def _stage_tags(lineage: Lineage, stages: Iterable[str]) -> dict[str, str]:
    return {f"stage.{name.replace('@', '.')}": lineage.stages[name].fingerprint for name in stages}


def _code_tags(codes: Iterable[Code | None]) -> dict[str, str]:
    known = list(dict.fromkeys(code for code in codes if code))
    tags = {"code": "; ".join(map(str, known))}
    if len(known) == 1 and known[0].commit:
        tags["mlflow.source.git.commit"] = known[0].commit
    return tags


def _datasets(inputs: dict[str, str]) -> dict[str, str]:
    return {path: md5 for path, md5 in inputs.items() if Path(path).is_relative_to(layout.PREPARED)}
