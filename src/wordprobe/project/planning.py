"""Before a run: the time and the disk that each pending stage will need here.

Each job is run on growing shares of its text and budgets, until its time clearly grows with them.
The line through the last two trials then gives the whole.
"""

import hashlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import cache, lru_cache
from math import ceil
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from wordprobe import layout
from wordprobe.corpora.prepared import Corpus, load_examples, write_examples
from wordprobe.corpora.records import Example
from wordprobe.jobs import OpenModel, Origin
from wordprobe.keys import OwnMeasure, entry_of, is_found_checkpoint
from wordprobe.models.checkpoints import Checkpoint, find_model
from wordprobe.models.refusals import CannotMeasureError
from wordprobe.models.settings import Compute
from wordprobe.progress import notice
from wordprobe.project.audit import Audit, other_versions
from wordprobe.project.check import check_project
from wordprobe.project.pipeline import Project
from wordprobe.runs.kinds import function_of, loading, make_job, run_job
from wordprobe.runs.provenance import Provenance
from wordprobe.settings import Settings
from wordprobe.storage import Floats, Frame, digest, files_in, frame, link_or_copy, remove

if TYPE_CHECKING:
    from wordprobe.models.model import Model

FIRST_CHARACTERS, FIRST_STEPS = 1200, 2  # of training, in a first trial
GROWTH = 4
CLEAR_SECONDS = 2.0  # that a trial must take beyond the one before it
SCALED = {"characters", "sizes", "ngram_sizes", "updates", "steps", "weight", "sites"}
HASHED_BYTES = 2**25  # in the trial of hashing
IMPORTS = "import gc; gc.disable(); import wordprobe.cli.app"
MODEL_IMPORTS = ", transformers.modeling_utils, transformers.models.auto.tokenization_auto"
SECONDS, BYTES, PASSING_BYTES = range(3)  # the parts of a cost; the last are freed at a job's end


def plan() -> Frame:
    """A row per pending stage of the current project, with its `seconds` and `bytes`.

    The times come from short trials of each stage's own code, so call it on an idle machine.
    """
    project = Project.to_run()
    check_project(project)
    pending, passing = Audit(project).pending(project), 0.0
    rows: dict[str, list[Any]] = {}  # by stage: the reason, the seconds and the bytes
    hashing = _seconds_of(lambda: hashlib.md5(bytes(HASHED_BYTES))) / HASHED_BYTES
    layout.SCRATCH.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=layout.SCRATCH) as scratch:
        trials = _Trials(project, Path(scratch))
        for name, reason in pending.items():
            job = project.jobs[name]
            cost, start = trials.cost(job.origin), _start_seconds(bool(job.origin.model))
            row = rows.setdefault(project.stage_of(job).name, [reason, start, 0.0])
            row[1] += cost[SECONDS] + 2 * hashing * cost[BYTES]  # by the stage, and by DVC
            row[2] += cost[BYTES] + max(cost[PASSING_BYTES] - passing, 0)  # jobs share that room
            passing = max(passing, cost[PASSING_BYTES])
    kept = (job for name, job in project.jobs.items() if name not in pending)
    if versions := other_versions(Provenance.load(job.origin.provenance) for job in kept):
        notice(versions)
    if any((work := project.finder.home / layout.WORK).glob("*/")):
        notice(
            f"{work} holds the work of stages that were cut short. A stage goes on from it only "
            "with the same inputs, so delete it if you will not return to those."
        )
    table = [
        (stage, why, round(seconds), round(size)) for stage, (why, seconds, size) in rows.items()
    ]
    return frame(table, columns=["stage", "reason", "seconds", "bytes"])


class _Trials:
    """A tuned or control model costs what its ancestor does, so that one stands in for it."""

    def __init__(self, project: Project, scratch: Path) -> None:
        self._project = project
        self._params, self._finder, self._scratch = project.params, project.finder, scratch
        self._costs: dict[tuple[Origin, float], Floats] = {}
        self._model: tuple[str, Model] | None = None
        self._warm: set[str] = set()

    def cost(self, origin: Origin) -> Floats:
        params, model = self._params, origin.model
        if origin.kind == "overlap" or origin.is_found_snapshot:  # which take next to nothing
            return np.zeros(3)
        if not model:
            return self._whole(origin) if origin.kind == "floors" else self._trial(origin, 1)
        runs, like = params.runs(model), origin._replace(model=params.ancestor(model))
        if is_found_checkpoint(model):
            like = origin._replace(model=next(iter(params.series()[entry_of(model)].values())))
        kept_steps = len(params.task[model].training.probe_steps) if model in params.task else 0
        if origin.kind in ("snapshot", "control"):
            size = sum(path.stat().st_size for path in self._checkpoint(model).files())
            return np.array([0, runs * size, 0])
        if origin.kind == "finetune":
            return self._whole(origin) * [runs, runs * (1 + kept_steps), runs]
        cost = self._whole(like)
        is_dumped = self._project.job_of(origin._replace(kind="features"))
        if origin.kind == "probe" and not is_dumped:  # then it makes a dump that is not kept
            encoding = self._whole(like._replace(kind="features"))
            cost = cost + np.array([encoding[SECONDS], 0, encoding[BYTES]])
        if origin.kind == "probe" and kept_steps:  # each of which is dumped, and probed
            encoding = self._whole(like._replace(kind="features"))
            cost = cost * (1 + kept_steps) + [kept_steps * encoding[SECONDS], 0, encoding[BYTES]]
        return cost * {"features": runs, "probe": runs, "loss": (1 + runs) / 2}.get(origin.kind, 1)

    def _whole(self, origin: Origin) -> Floats:
        share, trials = self._first_share(origin), list[tuple[float, Floats]]()
        while True:
            share = min(share, 1)
            try:
                trials.append((share, self._trial(origin, share)))
            except CannotMeasureError:  # so its stage ends at once
                return np.zeros(3)
            except Exception:  # a user's measure too may need more text than a trial has
                if share == 1:
                    raise
            if share == 1:
                return trials[-1][1]
            if len(trials) > 1:
                (less, first), (more, second) = trials[-2:]
                if second[SECONDS] - first[SECONDS] >= CLEAR_SECONDS + first[SECONDS] / 2:
                    return second + (second - first).clip(0) * (1 - more) / (more - less)
            share *= GROWTH

    def _first_share(self, origin: Origin) -> float:
        if origin.corpus:
            return FIRST_CHARACTERS / sum(map(len, self._corpus(origin.corpus).train))
        training = self._params.task[origin.model].training
        batches = len(self._examples(origin.model, "train")) / training.batch_size
        return FIRST_STEPS / (training.steps or (training.epochs or 1) * batches)

    def _trial(self, origin: Origin, share: float) -> Floats:
        if (origin, share) not in self._costs:
            if origin.model and origin.kind not in self._warm:  # a first call imports and compiles
                self._run(origin, share)
                self._warm.add(origin.kind)
            self._costs[origin, share] = self._run(origin, share)
        return self._costs[origin, share]

    def _run(self, origin: Origin, share: float) -> Floats:
        root = self._root(origin, share)
        remove(root)
        job = make_job(self._params, origin, root, root / "work", self._finder)
        job.compute, changes = self._compute, dict[str, Any]()
        if origin.kind == "finetune":
            self._model, job.parent = None, self._checkpoint(origin.model)
            training = _shrunk(self._params.task[origin.model].training, share)
            changes = {"repeats": 1, "training": training.model_copy(update={"probe_steps": ()})}
            for split in ("train", "dev"):
                examples = self._examples(origin.model, split)
                path = root / layout.task_examples(origin.model, split)
                write_examples(path, examples[: ceil(share * len(examples))])
        elif origin.model:
            if origin.kind in ("probe", "gaps"):
                self._trial(dumping := origin._replace(kind="features"), share)
                job.dumps = self._root(dumping, share) / layout.features(
                    origin.model, origin.corpus
                )
            for earlier in (job.origin for job in self._project.foundations(origin)):
                self._trial(earlier, share)
                link_or_copy(self._root(earlier, share), root)
            job.open = OpenModel(opened := self._opened(origin.model), is_given=True)
            job.checkpoint = job.parent = opened.checkpoint
        if origin.corpus and origin.kind != "corpus":
            whole = self._corpus(origin.corpus)
            parts = whole.splits | {"raw": list(whole.raw())}
            job.given_corpus = Corpus.of(**{n: s[: ceil(share * len(s))] for n, s in parts.items()})
        function_of(origin.kind)
        seconds = _seconds_of(
            lambda: run_job(job, self._params, lambda s: _shrunk(s, share) | changes)
        )
        files = [(root / name).stat() for name in files_in(job.unfinished.parent)]
        total = sum({file.st_ino: file.st_size for file in files}.values())
        remove(job.unfinished)
        kept = sum((root / name).stat().st_size for name in files_in(root))
        if origin.kind == "finetune":
            remove(root)
        return np.array([seconds, kept, total - kept])

    def _root(self, origin: Origin, share: float) -> Path:
        return self._scratch / digest([origin, share])

    def _corpus(self, name: str) -> Corpus:
        self._trial(origin := Origin("corpus", corpus=name), 1)
        return _loaded_corpus(self._root(origin, 1), name)

    def _examples(self, task: str, split: str) -> list[Example]:
        self._trial(origin := Origin("task", task=task), 1)
        return list(load_examples(self._root(origin, 1) / layout.task_examples(task, split)))

    def _checkpoint(self, model: str) -> Checkpoint:
        return find_model(self._params.source_of(model), loading(self._params, model), self._finder)

    def _opened(self, name: str) -> "Model":
        """One model is held at a time."""
        from wordprobe.models.model import Model

        if not self._model or self._model[0] != name:
            self._model = name, Model(self._checkpoint(name), self._compute)
            self._model[1].check()
        return self._model[1]

    @property
    def _compute(self) -> Compute:
        """On this machine, even if the study is for a cluster."""
        here = {"ray_address": None, "device": "auto"} if self._params.compute.ray_address else {}
        return self._params.compute.model_copy(update=here)


def _shrunk(value: Any, share: float, is_budget: bool = False) -> Any:
    """Settings with that share of each budget."""
    if isinstance(value, dict):
        return {
            key: _shrunk(item, share, is_budget or key in SCALED) for key, item in value.items()
        }
    if isinstance(value, Settings) and not isinstance(value, OwnMeasure):
        return value.model_copy(update=_shrunk(dict(value), share, is_budget))
    if isinstance(value, tuple):
        return tuple(_shrunk(item, share, is_budget) for item in value)
    return ceil(value * share) if is_budget and value else value


@lru_cache(maxsize=1)
def _loaded_corpus(root: Path, name: str) -> Corpus:
    corpus = Corpus.load(root, name)
    return Corpus.of(**corpus.splits, raw=list(corpus.raw()))


@cache
def _start_seconds(runs_model: bool) -> float:
    command = [sys.executable, "-P", "-c", IMPORTS + (MODEL_IMPORTS if runs_model else "")]
    return _seconds_of(lambda: subprocess.run(command, check=True))


def _seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start
