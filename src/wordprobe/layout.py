"""Where a project keeps things, relative to its root. `dvc.yaml` spells out the same paths."""

from itertools import count, takewhile
from pathlib import Path

STAMPS = Path("data/stamps")
METRICS = Path("metrics")
CELLS = METRICS / "cells.csv"
LINEAGE = METRICS / "lineage.json"
SCORES = METRICS / "scores.json"
SUMMARY = METRICS / "summary.json"
FIGURES = METRICS / "figures"
SCRATCH = Path(".wordprobe")


def model(name: str) -> Path:
    return Path("models", name)


def probes(model: str, corpus: str) -> Path:
    return Path("models/probes", model, corpus)


def features(model: str, corpus: str) -> Path:
    return Path("data/features", model, corpus)


def attention_sentences(corpus: str) -> Path:
    return Path("data/prepared/attention", f"{corpus}.parquet")


def probe_splits(corpus: str) -> Path:
    return Path("data/prepared/probe", corpus)


def task_examples(task: str, split: str) -> Path:
    return Path("data/prepared/task", task, f"{split}.parquet")


def result(kind: str, *names: str) -> Path:
    return Path("data/results", kind, *names).with_suffix(".json")


def provenance(kind: str, *names: str) -> Path:
    return Path("data/provenance", kind, *names).with_suffix(".json")


def run(folder: Path, index: int) -> Path:
    """The first seed or draw lives in the folder itself, so that it is an ordinary checkpoint."""
    return folder / f"run{index + 1}" if index else folder


def runs(folder: Path) -> list[Path]:
    return list(takewhile(Path.is_dir, (run(folder, index) for index in count())))
