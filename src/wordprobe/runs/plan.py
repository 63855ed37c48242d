"""The jobs that some parameters call for, each with the paths that it reads and writes."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from wordprobe import layout
from wordprobe.corpora.sources import SourceFinder
from wordprobe.jobs import Origin, model_input
from wordprobe.keys import BASE, Params
from wordprobe.measure import Measure
from wordprobe.measures.own.compute import loaded
from wordprobe.report.study import Study
from wordprobe.runs.code import Hashes
from wordprobe.runs.kinds import KINDS, measures_of, resolved_settings
from wordprobe.runs.params import load_params, read_yaml
from wordprobe.runs.stamps import make_stamp, stamps_of
from wordprobe.runs.trainings import Found, find_checkpoints, with_checkpoints
from wordprobe.views.listing import MEASURES, make_study


@dataclass(frozen=True)
class PlannedJob:
    name: str
    origin: Origin
    stamps: tuple[str, ...]  # of its code, its settings and its sources
    inputs: tuple[str, ...]  # which other jobs write
    outputs: tuple[str, ...]  # besides its provenance

    @property
    def kind(self) -> str:
        return self.origin.kind

    def dump_under(self, root: Path) -> Path | None:
        """The dump of hidden states that it reads, if a job of its own makes one."""
        return next((root / path for path in self.inputs if is_dump(path)), None)


def is_dump(path: str) -> bool:
    return Path(path).is_relative_to(layout.FEATURES)


@dataclass(frozen=True, kw_only=True)
class Plan:
    finder: SourceFinder
    params: Params
    written: dict[str, Any]  # params.yaml, without defaults
    keeps_dumps: bool = True  # a command keeps none, and so has no job that makes them
    _stamps: dict[str, Hashes] = field(default_factory=dict)

    @classmethod
    def read(
        cls, finder: SourceFinder, keeps_dumps: bool = True, found: Found | None = None
    ) -> "Plan":
        """Of the params.yaml at the finder's root, with these checkpoints or else those on disk."""
        path = finder.root / layout.PARAMS
        params, written = load_params(path), read_yaml(path)
        params = with_checkpoints(
            params, find_checkpoints(params, finder) if found is None else found
        )
        return Plan(finder=finder, params=params, written=written, keeps_dumps=keeps_dumps)

    @property
    def root(self) -> Path:
        return self.finder.root

    @cached_property
    def jobs(self) -> dict[str, PlannedJob]:
        """By name, in an order in which they can run."""
        planned = (self._planned(origin) for origin in self._origins())
        return {job.name: job for job in planned}

    @property
    def measure_jobs(self) -> list[PlannedJob]:
        return [job for job in self.jobs.values() if job.kind not in KINDS]

    def job_of(self, origin: Origin) -> PlannedJob | None:
        job = self.jobs.get(job_name(origin, self.params))
        return job if job and job.origin == origin else None

    def foundations(self, origin: Origin) -> list[PlannedJob]:
        """The jobs of the measures that this one builds on."""
        kinds = MEASURES[origin.kind].builds_on if origin.kind in MEASURES else ()
        return [self._planned(origin._replace(kind=kind)) for kind in kinds]

    def settings(self, job: PlannedJob) -> dict[str, Any]:
        return resolved_settings(job.origin, self.params)

    def stamp(self, path: str) -> Hashes:
        if path not in self._stamps:
            self._stamps[path] = make_stamp(path, self.params, self.finder)
        return self._stamps[path]

    def stamps(self, job: PlannedJob) -> dict[str, Hashes]:
        return {path: self.stamp(path) for path in job.stamps}

    def study(
        self,
        jobs: Iterable[str] | None = None,
        root: Path | None = None,
        packages: Mapping[str, Measure] = {},
    ) -> Study:
        """The results of `jobs`, or of all. This runs no code of the user's."""
        origins = [self.jobs[name].origin for name in jobs or self.jobs]
        return make_study(self.params, origins, root or self.root, packages)

    @contextmanager
    def whole_study(
        self, jobs: Iterable[str] | None = None, root: Path | None = None
    ) -> Iterator[Study]:
        """The same, with the views of the user's measures, whose code is run for that."""
        jobs = list(jobs or self.jobs)
        kinds = {self.jobs[name].kind for name in jobs}
        with ExitStack() as stack:
            packages = {
                name: stack.enter_context(loaded(name, keys, self.finder)).measure
                for name, keys in self.params.measures.items()
                if keys.is_package and name in kinds
            }
            yield self.study(jobs, root, packages)

    def _origins(self) -> Iterator[Origin]:
        params = self.params
        yield from (Origin("snapshot", model=name) for name in params.given_models())
        yield from (Origin("corpus", corpus=corpus) for corpus in params.corpora)
        if params.model.name:
            yield from self._of_model(BASE, params.corpora)
        yield from (Origin("control", model=control) for control in params.controls)
        yield from (Origin("task", task=task) for task in params.tasks)
        for task in params.tasks:
            yield from (Origin("overlap", task=task, corpus=corpus) for corpus in params.corpora)
        yield from (Origin("finetune", model=task) for task in params.tasks)
        for task in params.tasks:
            yield from self._of_model(task, params.reprobe)
        for control in params.controls:
            yield from self._of_model(control, params.corpora)
            yield from (Origin("loss", model=control, corpus=c) for c in params.corpora)
        for model in params.further_models:
            yield from self._of_model(model, params.corpora)

    def _of_model(self, model: str, probed: Iterable[str]) -> Iterator[Origin]:
        """Its measures, and before them the dump that its probes read."""
        for corpus in self.params.corpora:
            kinds = measures_of(self.params, model, corpus)
            if corpus not in probed:
                kinds = [kind for kind in kinds if kind != "probe"]
            if any(self._reads_dump(kind, model) for kind in kinds):
                yield Origin("features", model=model, corpus=corpus)
            for kind in kinds:
                has_model = kind not in MEASURES or MEASURES[kind].uses != "no model"
                yield Origin(kind, model=model if has_model else "", corpus=corpus)

    def _reads_dump(self, kind: str, model: str) -> bool:
        """Of a tuned or control model, only the tag probe is sure to have one before it."""
        if not self.keeps_dumps or model in self.params.further_models or kind not in MEASURES:
            return False
        return kind == "probe" or (model == BASE and MEASURES[kind].uses == "hidden states")

    def _planned(self, origin: Origin) -> PlannedJob:
        inputs, outputs = (
            tuple(path.as_posix() for path in paths)
            for paths in (self._inputs(origin), self._outputs(origin))
        )
        stamps = stamps_of(origin, self.params)
        return PlannedJob(job_name(origin, self.params), origin, stamps, inputs, outputs)

    def _inputs(self, origin: Origin) -> list[Path]:
        kind, task, model, corpus = origin
        splits, parent = layout.probe_splits(corpus), layout.model(self.params.parent(model))
        match kind:
            case "snapshot" | "corpus" | "task":
                return []
            case "overlap":
                return [layout.task_folder(task), splits]
            case "control":
                ranking = Origin("attention", model=BASE, corpus=self.params.ablation.corpus)
                return [ranking.result, parent]
            case "finetune":
                return [layout.task_folder(model), parent]
            case "features":
                return [splits, layout.model(model)]
            case "loss":
                return [splits, parent, layout.model(model)]
        reads = set(MEASURES[kind].reads if kind in MEASURES else ("test", "raw"))
        inputs = [layout.attention_sentences(corpus)] if reads & {"raw", "text"} else []
        inputs += [splits] if reads & {"train", "test", "rows"} else []
        inputs += [layout.features(model, corpus)] if self._reads_dump(kind, model) else []
        if kind == "probe" and model in self.params.tasks:  # whose cells leave out what it has seen
            inputs.append(Origin("overlap", task=model, corpus=corpus).result)
        inputs += [Path(path) for job in self.foundations(origin) for path in job.outputs]
        return [*inputs, model_input(model)] if model else inputs

    def _outputs(self, origin: Origin) -> list[Path]:
        kind, task, model, corpus = origin
        if kind == "features":
            return [layout.features(model, corpus)]
        if origin.is_found_snapshot:
            return [origin.result]
        besides = {
            **dict.fromkeys(("snapshot", "control", "finetune"), (layout.model(model),)),
            "corpus": (layout.attention_sentences(corpus), layout.probe_splits(corpus)),
            "task": (layout.task_folder(task),),
            "probe": (layout.probes(model, corpus),),
            "gaps": (layout.gap_probes(model, corpus),),
        }
        return [*besides.get(kind, ()), origin.result]


def job_name(origin: Origin, params: Params) -> str:
    """A job that has a stage to itself has that stage's name."""
    kind, task, model, corpus = origin
    if kind == "snapshot":
        return kind if model == BASE else f"further_snapshot@{model}"
    if kind in ("corpus", "task"):
        kind = f"prepare_{kind}"
    elif model in params.tasks:
        kind = {"features": "tuned_features", "probe": "reprobe"}.get(kind, kind)
    elif model in params.controls and kind in ("features", "probe", "loss"):
        kind = f"control_{kind}"
    return f"{kind}@{'-'.join(filter(None, [task, model * (model != BASE), corpus]))}"
