"""What MLflow should hold for a study: a run per stage, per comparison, and for the whole."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from wordprobe import layout
from wordprobe.lineage.provenance import flatten
from wordprobe.lineage.record import Lineage
from wordprobe.storage import Row, as_csv, digest

BY_LAYER = {"probe", "layers", "attention", "selectivity", "mdl"}


@dataclass
class Run:
    name: str
    fingerprint: str
    params: dict[str, Any]
    content: str = ""  # a hash of the values, which a recomputation may change
    tags: dict[str, str] = field(default_factory=dict)
    metrics: dict[tuple[str, int], float] = field(default_factory=dict)  # by name and step
    datasets: dict[str, str] = field(default_factory=dict)
    texts: dict[str, str] = field(default_factory=dict)
    files: list[Path] = field(default_factory=list)


def stage_runs(lineage: Lineage, rows: list[Row]) -> list[Run]:
    runs = {stage.fingerprint: _stage_run(lineage, name) for name, stage in lineage.stages.items()}
    own_rows = defaultdict(list)
    for row in rows:
        own_rows[row["fingerprint"]].append(row)
    for fingerprint, own in own_rows.items():
        if fingerprint not in runs:
            stages = lineage.cells[own[0]["cell"]].stages
            tags = {f"stage.{_key(name)}": lineage.stages[name].fingerprint for name in stages}
            runs[fingerprint] = Run(own[0]["cell"], fingerprint, {}, tags=tags)
        run = runs[fingerprint]
        run.metrics |= _metrics(own)
        run.texts["cells.csv"] = as_csv(own)
        run.content = digest([run.content, [(r["cell"], r["value"], r["low"]) for r in own]])
    return list(runs.values())


def study_run(lineage: Lineage, rows: list[Row], name: str | None) -> Run:
    fingerprints = {stage: own.fingerprint for stage, own in lineage.stages.items()}
    fingerprint = digest([fingerprints, lineage.selection])
    params = dict(lineage.selection)
    for stage in lineage.stages.values():
        params |= flatten(stage.params)
    headline = flatten(json.loads(layout.SUMMARY.read_bytes()))
    return Run(
        name=name or f"workspace-{fingerprint[:7]}",
        fingerprint=fingerprint,
        params=params,
        content=digest(rows),
        tags={f"stage.{_key(stage)}": own for stage, own in fingerprints.items()},
        metrics={(key, 0): value for key, value in headline.items()}
        | _metrics([row for row in rows if row["table"] == "layers"]),
        datasets={
            path: md5
            for stage in lineage.stages.values()
            for path, md5 in _datasets(stage.inputs).items()
        },
        files=sorted(path for path in layout.METRICS.rglob("*") if path.is_file()),
    )


def _stage_run(lineage: Lineage, name: str) -> Run:
    stage = lineage.stages[name]
    # Checkpoints, dumps and probes are named by their DVC hashes, and never copied.
    tags = {f"input.{path}": md5 for path, md5 in stage.inputs.items()}
    tags |= {f"output.{path}": md5 for path, md5 in stage.outputs.items()}
    results = [Path(p) for p in stage.outputs if p.startswith("data/results/") and Path(p).exists()]
    run = Run(
        name=name,
        fingerprint=stage.fingerprint,
        params=flatten(stage.params),
        content=digest(stage.outputs),
        tags=tags | {"command": stage.command, "device": stage.device},
        metrics={("seconds", 0): stage.seconds},
        datasets=_datasets(stage.inputs),
        texts={"provenance.json": stage.model_dump_json(indent=2)},
        files=results,
    )
    for path in results:
        for index, losses in enumerate(json.loads(path.read_bytes()).get("losses", [])):
            key = f"loss_run{index + 1}" if index else "loss"
            run.metrics |= {(key, step): loss for step, loss in enumerate(losses, 1)}
    return run


def _datasets(inputs: dict[str, str]) -> dict[str, str]:
    return {path: md5 for path, md5 in inputs.items() if path.startswith("data/prepared/")}


def _metrics(rows: list[Row]) -> dict[tuple[str, int], float]:
    """A table that runs over layers gives curves, with the layer as the step."""
    metrics = {}
    for row in rows:
        if row["value"] and row["table"] not in ("confusion", "offsets"):
            parts = row["cell"].split("/")
            steps = [part for part in parts if part.isdigit() and row["table"] in BY_LAYER]
            key = "/".join(part for part in parts if part not in steps)
            metrics[key, int(steps[0]) if steps else 0] = float(row["value"])
    return metrics


def _key(stage: str) -> str:
    return stage.replace("@", ".")
