"""What MLflow is told of a report: a run per stage, per comparison, and for the whole study."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from wordprobe import layout
from wordprobe.keys import BASE
from wordprobe.runs.code import Code
from wordprobe.runs.hashes import output_hash
from wordprobe.runs.kinds import flatten
from wordprobe.runs.provenance import Lineage
from wordprobe.scores.intervals import Estimate
from wordprobe.scores.results import TaskResult
from wordprobe.storage import Row, as_csv, digest

Metrics = dict[tuple[str, int], float]  # by name and step
HEADLINE, CHANGE = "0_headline", "0_change"  # so that they sort first
BOUNDS = "`_low` and `_high` bound their 95% intervals"
CURVES = "A metric under `vs_layer/` is a curve, of which a table shows only the last layer."
STAGE_NOTE = (
    f"Any metrics under `{HEADLINE}/` are this stage's main results, and {BOUNDS}. Each cell is a "
    f"metric here, and is in the artifact cells.csv. {CURVES}"
)
STUDY_NOTE = (
    f"The metrics under `{HEADLINE}/` are the study's main results, and {BOUNDS}. In an "
    f"experiment, those under `{CHANGE}/` are the paired differences from the commit that it "
    f"started from. A change is real if both of its bounds lie on one side of zero. {CURVES}"
)
# What a headline is, by the start of its measure. Compare shows tags, and no description.
MEANINGS = {
    "best_f1": "word F1 of the tag probe at its best layer",
    "delta": "change in that F1 from the original model",
    "shift": "change in word F1 at the same layers, from the original model",
    "joint": "the same on sentences that the task does not train on",
    "gapbest/f1": "word F1 of the boundary probe with n-grams",
    "gapbest/bits": "bits that hidden states save beyond n-grams",
    "leaderboard": "bits that the boundary probe needs; lower is better",
    "floor": "word F1 of the n-gram baseline",
    "steering": "effect of steering on the next character's loss, in bits",
    "dev": "score on the task's own dev examples",
    "onset": "the step from which every checkpoint knows words",
}


@dataclass
class MlflowRun:
    name: str
    fingerprint: str
    content: str  # a hash of what it holds, which rounding may change where the fingerprint stays
    params: dict[str, Any]
    tags: dict[str, str]
    started: float | None = None  # if it is one stage, whose start was recorded
    seconds: float = 0  # from then on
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


def stage_runs(lineage: Lineage, rows: list[Row], root: Path) -> list[MlflowRun]:
    runs, contents = [], lineage.contents or run_contents(lineage, rows)
    for fingerprint, (stages, cells) in _by_fingerprint(lineage, rows).items():
        run = MlflowRun(
            name=stages[0] if len(stages) == 1 else cells[0]["cell"],
            fingerprint=fingerprint,
            content=contents[fingerprint],
            params=_params(lineage, stages),
            tags={"mlflow.note.content": STAGE_NOTE} if cells else {},
            metrics=_cell_metrics(lineage, cells),
            datasets=_datasets(lineage, stages),
            texts={"cells.csv": as_csv(cells)} if cells else {},
        )
        run.tags |= _code_tags(lineage.stages[name].made_by for name in stages)
        _add_headlines(run, lineage, cells, "measure")
        if len(stages) == 1:
            _add_provenance(run, lineage, stages[0], root)
        else:
            run.tags |= _stage_tags(lineage, stages)
        runs.append(run)
    return runs


def study_run(lineage: Lineage, rows: list[Row], root: Path, name: str | None) -> MlflowRun:
    fingerprints = {stage: made.fingerprint for stage, made in lineage.stages.items()}
    fingerprint = digest([fingerprints, lineage.selection])
    run = MlflowRun(
        name=name or f"workspace-{fingerprint[:7]}",
        is_named=bool(name),
        fingerprint=fingerprint,
        content=digest(lineage.files),
        params=dict(lineage.selection),
        tags=_stage_tags(lineage, lineage.stages) | _code_tags(lineage.codes(lineage.stages)),
        datasets=_datasets(lineage, lineage.stages),
        files=[root / path for path in (str(layout.LINEAGE), *lineage.files)],
    )
    run.tags["mlflow.note.content"] = STUDY_NOTE
    for stage in lineage.stages.values():
        run.params |= stage.shown_settings()
    run.metrics["seconds", 0] = sum(stage.seconds for stage in lineage.stages.values())
    summary = root / layout.SUMMARY
    for key, value in flatten(json.loads(summary.read_bytes()) if summary.exists() else {}).items():
        run.metrics[key, 0] = value
    for row in rows:
        cell = lineage.cells[row["cell"]]
        if row["value"] and cell.is_headline and cell.step is not None:
            curve = f"vs_layer/{row['measure']}/{row['model']}/{row['corpus']}"
            run.metrics[curve, cell.step] = float(row["value"])
    _add_headlines(run, lineage, rows, "cell")
    return run


def headline_rows(lineage: Lineage, rows: Iterable[Row]) -> list[Row]:
    """Those of the main results, without the points of a curve."""
    records = ((row, lineage.cells[row["cell"]]) for row in rows)
    return [row for row, cell in records if cell.is_headline and cell.step is None]


def _add_headlines(run: MlflowRun, lineage: Lineage, rows: list[Row], named_by: str) -> None:
    meanings = {}
    for row in headline_rows(lineage, rows):
        numbers = {key: float(row[key]) if row[key] else None for key in ("value", "low", "high")}
        run.metrics |= _with_bounds(f"{HEADLINE}/{row[named_by]}", Estimate(**numbers))
        known = (text for start, text in MEANINGS.items() if row["measure"].startswith(start))
        meanings[row[named_by]] = next(known, f"in {row['unit']}")
    if meanings:
        run.tags[HEADLINE] = "; ".join(f"{name}: {text}" for name, text in meanings.items())


def add_changes(run: MlflowRun, changes: dict[str, Estimate]) -> None:
    """Each as metrics, and all in words, since Compare shows only a few metrics at a time."""
    for cell, change in changes.items():
        run.metrics |= _with_bounds(f"{CHANGE}/{cell}", change)
    real = [
        f"{cell} {found.value:+.3g} ({found.low:+.3g} to {found.high:+.3g})"
        for cell, found in changes.items()
        if found.sign
    ]
    unpaired = [f"{cell} {e.value:+.3g}" for cell, e in changes.items() if e.low is None]
    nil = len(changes) - len(real) - len(unpaired)
    sentences = [f"Changed: {'; '.join(real)}."] if real else []
    sentences += [f"No detectable change in {nil} of {len(changes)} headlines."] if nil else []
    sentences += [f"No paired interval, so no verdict: {'; '.join(unpaired)}."] if unpaired else []
    run.tags[CHANGE] = " ".join(sentences) or "It has no headline in common with its commit."


def _with_bounds(name: str, estimate: Estimate) -> Metrics:
    names = {"value": name, "low": f"{name}_low", "high": f"{name}_high"}
    return {(names[key], 0): number for key, number in estimate if number is not None}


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


def _add_provenance(run: MlflowRun, lineage: Lineage, name: str, root: Path) -> None:
    stage = lineage.stages[name]
    origin = stage.origins[0]
    # Checkpoints, dumps and probes are named by their DVC hashes, and never copied.
    run.tags |= {f"input.{path}": md5 for path, md5 in stage.inputs.items()}
    run.tags |= {f"output.{path}": md5 for path, md5 in stage.outputs.items()}
    run.tags |= {"command": stage.command, "device": stage.device}
    run.tags |= {"products": stage.products} if stage.products else {}
    run.metrics["seconds", 0] = stage.seconds
    run.texts["provenance.json"] = stage.as_json(indent=2)
    if stage.started:
        run.started, run.seconds = stage.started, stage.seconds
    result = root / origin.result
    if result.exists() and output_hash(result) == stage.outputs.get(origin.result.as_posix()):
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
