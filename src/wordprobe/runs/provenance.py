"""What each stage really read and wrote, and the way from each cell through those stages."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

from pydantic import Field

from wordprobe import migrations
from wordprobe.errors import WordprobeError
from wordprobe.jobs import Origin
from wordprobe.keys import BASE
from wordprobe.runs.code import Code, Hashes
from wordprobe.runs.kinds import flatten
from wordprobe.runs.stamps import CODE, SETTINGS, is_stamp, stamped_model
from wordprobe.storage import Record, Sealed, Stored, digest


class Provenance(Stored):
    format: int = 4
    origins: list[Origin]  # one, but a stage of an earlier release may have written two results
    command: str  # that ran it
    stage: str = ""  # of DVC
    fingerprint: str
    key: str = ""  # under which its result is kept; see `Runner`
    params: dict[str, Any]  # as params.yaml has them, and so dvc.lock
    settings: dict[str, Any]  # with the defaults
    knows_defaults: bool = True
    inputs: dict[str, str]
    stamps: dict[str, Hashes]
    entries: list[str] = Field(default_factory=list)  # where its code begins
    outputs: dict[str, str]
    contents: dict[str, str] = Field(default_factory=dict)  # hashes of what some of those hold
    made_by: Code | None = None
    versions: dict[str, str]  # of the libraries that it imported
    imports: dict[str, str] = Field(default_factory=dict)  # of a user's measure, from outside
    device: str
    products: str | None = None  # the library for matrix products
    seconds: float
    started: float | None = None  # in seconds since 1970

    @classmethod
    def migrated(cls, content: dict[str, Any]) -> dict[str, Any]:
        return migrations.provenance(content)

    @property
    def modules(self) -> Hashes:
        stamps = (stamp for path, stamp in self.stamps.items() if is_stamp(path, CODE))
        return {module: hashed for stamp in stamps for module, hashed in stamp.items()}

    @property
    def sources(self) -> dict[str, Hashes]:
        """The stamps of the files that came from outside the pipeline."""
        return {
            path: stamp
            for path, stamp in self.stamps.items()
            if not is_stamp(path, CODE) and not is_stamp(path, SETTINGS)
        }

    def shown_settings(self) -> dict[str, Any]:
        """By dotted key: all that was written, and each default that is not simply "none"."""
        resolved = flatten(self.settings)
        return {k: v for k, v in resolved.items() if v not in (None, [])} | flatten(self.params)


def fingerprint(
    job: object, settings: dict[str, Any], inputs: dict[str, str], stamps: dict[str, Hashes]
) -> str:
    """A hash of a job's inputs, settings and code. Where and when it ran are no part of it."""
    return digest([job, settings, inputs, stamps])


class CellRecord(Record):
    stages: list[str]
    row: str  # a hash of the cell's row in cells.csv
    metric: str = ""  # its name in its MLflow run
    step: int | None = None  # its place on a curve
    is_headline: bool = False
    details: dict[str, Any] | None = None  # what else a table needs of it


class Lineage(Sealed):
    """`stages` has each job. Several of them may have run in one stage of DVC."""

    format: int = 4
    command: str = ""  # that wrote the run, unless it is a project's
    in_memory: dict[str, str] = Field(default_factory=dict)  # by job: what it was given so
    model: dict[str, Any]
    further_models: dict[str, dict[str, Any]] = Field(default_factory=dict)
    made_by: Code | None = None  # of the report; each stage has its own
    selection: dict[str, Any]  # the settings that no stage reads
    code: Hashes  # of all that turns results into cells
    entries: list[str] = Field(default_factory=list)  # where that code begins
    files: dict[str, str] = Field(default_factory=dict)  # the MD5 of the rest of the report
    experiment: str = "wordprobe"
    contents: dict[str, str] = Field(default_factory=dict)  # of MLflow's runs, by fingerprint
    stages: dict[str, Provenance]
    cells: dict[str, CellRecord]
    findings: list[dict[str, Any]] | None = None  # the report's answers; not kept up to 0.3

    @classmethod
    def migrated(cls, content: dict[str, Any]) -> dict[str, Any]:
        stages = {name: migrations.provenance(job) for name, job in content["stages"].items()}
        return content | {"stages": stages}

    def cell(self, name: str) -> CellRecord:
        if name not in self.cells:
            close = get_close_matches(name, self.cells, n=3, cutoff=0.4)
            hint = f"Did you mean {', '.join(close)}?" if close else "See metrics/cells.csv."
            raise WordprobeError(f"There is no cell '{name}'. {hint}")
        return self.cells[name]

    def upstream(self, stage: str) -> list[str]:
        inputs = self.stages[stage].inputs.keys()
        return [name for name, other in self.stages.items() if inputs & other.outputs.keys()]

    def chain(self, stages: Iterable[str]) -> list[str]:
        """`stages` and all that they came from, in an order in which they can run."""
        needed = set(stages)
        for name in reversed(self.stages):
            if name in needed:
                needed.update(self.upstream(name))
        return [name for name in self.stages if name in needed]

    def models(self, stages: Iterable[str]) -> list[dict[str, Any]]:
        """The snapshots that are taken in these stages."""
        snapshots = {BASE: self.model} | self.further_models
        names = (stamped_model(path) for name in stages for path in self.stages[name].stamps)
        return [snapshots[name] for name in names if name]

    def codes(self, stages: Iterable[str]) -> list[Code]:
        """The distinct versions of the code that made these stages, and the cells from them."""
        codes = [*(self.stages[name].made_by for name in stages), self.made_by]
        return list(dict.fromkeys(code for code in codes if code))

    def used_settings(self, name: str) -> dict[str, Any]:
        """A stage's settings, without those that had no effect on it."""
        stage = self.stages[name]
        settings = {k: v for k, v in stage.shown_settings().items() if v not in (None, [], {})}
        origin = stage.origins[0]
        task = f"task.{origin.task or origin.model}"
        kind, labels = settings.get(f"{task}.kind"), settings.get(f"{task}.data.labels")
        is_unused = {
            "model.revisions": True,  # the one that was taken is among the sources
            "probe.paper": settings.get("probe.recipe") != "paper",
            "probe.c": bool(settings.get("probe.c_choices") or settings.get("gaps.c_choices")),
            "probe.c_choices": bool(settings.get("gaps.c_choices")),
            f"{task}.training.masking": kind != "pretraining",
            f"{task}.training.warmup": f"{task}.training.warmup_steps" in settings,
            f"{task}.data.labels": kind != "tagging",
            f"{task}.data.entity_tags": kind != "tagging" or labels != "entities",
            f"{task}.data.join_names": kind != "tagging" or labels != "entities",
        }
        unused = tuple(f"{key}." for key in is_unused if is_unused[key])
        return {key: value for key, value in settings.items() if not f"{key}.".startswith(unused)}

    def describe(self, name: str) -> dict[str, Any]:
        """One stage, as the terminal and the report show it."""
        stage = self.stages[name]
        sources = {file: sha for stamp in stage.sources.values() for file, sha in stamp.items()}
        for model in self.models([name]):
            sources = {"model": model["name"], "revision": model["revision"]} | model["sha256"]
        code = stage.made_by
        return {
            "fingerprint": stage.fingerprint,
            "remake": f"dvc repro {stage.stage or name}" if not self.command else None,
            "code": digest(stage.modules),
            "commit": code.commit if code else None,
            "dirty": code.dirty if code else None,
            "device": stage.device,
            "products": stage.products,
            "seconds": stage.seconds,
            "params": self.used_settings(name),
            "sources": sources | stage.imports,
            "inputs": stage.inputs,
            "outputs": stage.outputs,
            "versions": stage.versions,
            "upstream": self.upstream(name),
        }


def joint_fingerprint(stages: Iterable[Provenance]) -> str:
    """A cell has its stage's fingerprint, or a hash of several if it compares their results."""
    fingerprints = sorted({stage.fingerprint for stage in stages})
    return fingerprints[0] if len(fingerprints) == 1 else digest(fingerprints)
