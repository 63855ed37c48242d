"""Where a project keeps things, relative to its root. `dvc.yaml` spells out the same paths."""

from itertools import count, takewhile
from pathlib import Path

PARAMS = Path("params.yaml")
PIPELINE = Path("dvc.yaml")
LOCK = Path("dvc.lock")
STAMPS = Path("data/stamps")
STAGE_STAMPS = STAMPS / "stages"  # of a stage that holds several jobs
FOUND_CHECKPOINTS = STAMPS / "checkpoints.json"  # those that a run's stages agree on
STARTS = Path("data/starts")
METRICS = Path("metrics")
CELLS = METRICS / "cells.csv"
LINEAGE = METRICS / "lineage.json"
SCORES = METRICS / "scores.json"
SUMMARY = METRICS / "summary.json"
REPORT = METRICS / "report.html"
MAIN_RESULTS = METRICS / "results.md"
FIGURES = METRICS / "figures"
TABLES = METRICS / "tables"
RESULTS = Path("data/results")
PREPARED = Path("data/prepared")
FEATURES = Path("data/features")
PROVENANCE = Path("data/provenance")
# DVC deletes what lies in a stage's output, so this has a name that no user would pick.
CHECKPOINTS = Path("models/_wordprobe")
PROBES = Path("models/probes")
MISTAKES = Path("data/mistakes.html")  # it quotes the corpus, so git and DVC leave it out
MEASURES = "measures"  # in RESULTS and in PROVENANCE, with a folder for each model and corpus
# The kinds of job whose results lie apart from those, as each has a stage of its own.
OWN_STAGES = (
    "snapshot",
    "corpus",
    "task",
    "overlap",
    "control",
    "finetune",
    "features",
    "probe",
    "loss",
)
RUN = Path("wordprobe-run")  # in the folder of a command; it is laid out as a project is
SCRATCH = Path(".wordprobe")
WORK = SCRATCH / "work"
FINISHED = SCRATCH / "finished"  # results that a stage need not compute again
CARD_FILE, WEIGHTS_FILE = "probe.json", "probes.safetensors"  # in a folder of probes
PREDICTIONS_FILE = "predictions.safetensors"  # beside gap probes
AT_STEP = "@"  # in the id of a checkpoint that was found in a training's folder, as in `mine@200`
TEMPLATES = Path(__file__).with_name("templates")  # in the package: what a project starts from


def model(name: str) -> Path:
    return CHECKPOINTS / name


def model_folder(model: str) -> str:
    """A training's checkpoints lie inside its own folder, since one stage writes them all."""
    return model.replace(AT_STEP, "/step-")


def probes(model: str, corpus: str) -> Path:
    return PROBES / model_folder(model) / corpus


def model_of_probes(folder: Path) -> str:
    """The model whose probes lie in `folder`, if that is what `probes` gives."""
    step = folder.parent.name.removeprefix("step-")
    return step if step == folder.parent.name else f"{folder.parents[1].name}{AT_STEP}{step}"


def gap_probes(model: str, corpus: str) -> Path:
    return probes(model, f"{corpus}.gaps")


def features(model: str, corpus: str) -> Path:
    return FEATURES / model / corpus


def attention_sentences(corpus: str) -> Path:
    return Path("data/prepared/attention", f"{corpus}.parquet")


def probe_splits(corpus: str) -> Path:
    return Path("data/prepared/probe", corpus)


def task_folder(task: str) -> Path:
    return Path("data/prepared/task", task)


def task_examples(task: str, split: str) -> Path:
    return task_folder(task) / f"{split}.parquet"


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
