"""Where a project keeps things, relative to its root. `dvc.yaml` spells out the same paths."""

from itertools import count, takewhile
from pathlib import Path

PARAMS = Path("params.yaml")
PIPELINE = Path("dvc.yaml")
LOCK = Path("dvc.lock")
STAMPS = Path("data/stamps")
STARTS = Path("data/starts")
METRICS = Path("metrics")
CELLS = METRICS / "cells.csv"
LINEAGE = METRICS / "lineage.json"
SCORES = METRICS / "scores.json"
SUMMARY = METRICS / "summary.json"
FIGURES = METRICS / "figures"
TABLES = METRICS / "tables"
RESULTS = Path("data/results")
PREPARED = Path("data/prepared")
FEATURES = Path("data/features")
PROVENANCE = Path("data/provenance")
# DVC deletes what lies in a stage's output, so this has a name that no user would pick.
CHECKPOINTS = Path("models/_wordprobe")
MISTAKES = Path("data/mistakes.html")  # it quotes the corpus, so git and DVC leave it out
SCRATCH = Path(".wordprobe")
WORK = SCRATCH / "work"
CARD_FILE, WEIGHTS_FILE = "probe.json", "probes.safetensors"  # in a folder of probes
PREDICTIONS_FILE = "predictions.safetensors"  # beside gap probes
TEMPLATES = Path(__file__).with_name("templates")  # in the package: what a project starts from


def model(name: str) -> Path:
    return CHECKPOINTS / name


def probes(model: str, corpus: str) -> Path:
    return Path("models/probes", model, corpus)


def gap_probes(model: str, corpus: str) -> Path:
    return probes(model, f"{corpus}.gaps")


def features(model: str, corpus: str) -> Path:
    return FEATURES / model / corpus


def attention_sentences(corpus: str) -> Path:
    return Path("data/prepared/attention", f"{corpus}.parquet")


def probe_splits(corpus: str) -> Path:
    return Path("data/prepared/probe", corpus)


def task_examples(task: str, split: str) -> Path:
    return Path("data/prepared/task", task, f"{split}.parquet")


def result(kind: str, *names: str) -> Path:
    return Path(RESULTS, kind, *names).with_suffix(".json")


def is_result_or_prepared(path: str) -> bool:
    """Whether the report may read it. Checkpoints, dumps and probes it does not."""
    return Path(path).is_relative_to(RESULTS) or Path(path).is_relative_to(PREPARED)


def provenance(kind: str, *names: str) -> Path:
    """Those of the models that a task can start from share a folder, on which `starts` depends."""
    folder = "model" if kind in ("snapshot", "control") else kind
    return Path(PROVENANCE, folder, *names).with_suffix(".json")


def run(folder: Path, index: int) -> Path:
    """The folder of a seed or draw. The first is `folder` itself, an ordinary checkpoint."""
    return folder / f"run{index + 1}" if index else folder


def runs(folder: Path) -> list[Path]:
    return list(takewhile(Path.is_dir, (run(folder, index) for index in count())))


def step(folder: Path, number: int) -> Path:
    """The checkpoint of `folder`'s model after that many steps of training."""
    return folder / f"step{number}"


def steps(folder: Path) -> list[int]:
    return sorted(int(path.name.removeprefix("step")) for path in folder.glob("step[0-9]*/"))
