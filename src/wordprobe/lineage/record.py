"""`metrics/lineage.json`: the way from each cell, through every stage, to the raw sources."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

from wordprobe.config import Params
from wordprobe.errors import WordprobeError
from wordprobe.lineage.lock import lock_conflicts, read_lock
from wordprobe.lineage.pipeline import Stage
from wordprobe.lineage.provenance import Provenance, changed_keys, flatten, public
from wordprobe.lineage.stamps import Stamp, is_code_stamp
from wordprobe.storage import Record, Stored, digest

CELL_CODE = "report.sheet"  # with its imports, all that turns results into rows


class CellRecord(Record):
    stages: list[str]
    row: str  # a hash of the cell's row in cells.csv


class Lineage(Stored):
    model: dict[str, Any]
    selection: dict[str, Any]
    code: Stamp
    stages: dict[str, Provenance]
    cells: dict[str, CellRecord]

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

    def describe(self, name: str) -> dict[str, Any]:
        """One stage, as the terminal and the report show it."""
        stage = self.stages[name]
        code, sources = Stamp(), dict[str, Any]()
        for path, stamp in stage.stamps.items():
            (code if is_code_stamp(path) else sources).update(stamp)
        if name == "snapshot":
            sources = {"model": self.model["name"], "revision": self.model["revision"]}
            sources |= self.model["sha256"]
        return {
            "fingerprint": stage.fingerprint,
            "remake": f"dvc repro {name}",
            "code": digest(code),
            "device": stage.device,
            "seconds": stage.seconds,
            "params": flatten(stage.params),
            "sources": sources,
            "inputs": stage.inputs,
            "outputs": stage.outputs,
            "versions": stage.versions,
            "upstream": self.upstream(name),
        }


def joint_fingerprint(stages: Iterable[Provenance]) -> str:
    """A cell has its stage's fingerprint, or a hash of several if it compares their results."""
    fingerprints = sorted({stage.fingerprint for stage in stages})
    return fingerprints[0] if len(fingerprints) == 1 else digest(fingerprints)


def selection(params: Params) -> dict[str, Any]:
    """The parameters that no stage reads, but that choose or label the cells."""
    lists = {key: list(getattr(params, key)) for key in ("corpora", "tasks", "reprobe", "controls")}
    labels = {
        f"task.{name}.{key}": getattr(params.task[name], key)
        for name in params.tasks
        for key in ("stand_in", "paper_row")
    }
    return lists | labels


def gather(pipeline: dict[str, Stage]) -> dict[str, Provenance]:
    """Every computing stage's provenance, provided that together they tell one story."""
    lock = read_lock()
    stages, made = {}, dict[str, str]()
    for name, stage in pipeline.items():
        if stage.computes:
            stages[name] = own = Provenance.load(stage.provenance)
            conflicts = [
                *changed_keys(flatten(own.params), flatten(public(stage.params))),
                *(path for path, md5 in own.inputs.items() if made.get(path) != md5),
                *(lock_conflicts(own, lock[name]) if name in lock else ()),
            ]
            if conflicts:
                raise WordprobeError(
                    f"The outputs of {name} were not made with the present {conflicts[0]}, as "
                    f"happens after `dvc commit -f`. Run `dvc repro --force --single-item {name}`, "
                    "and then `dvc repro`."
                )
            made |= own.outputs
    return stages
