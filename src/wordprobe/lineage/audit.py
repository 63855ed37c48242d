"""Does what was recorded still hold for the project as it is now?"""

from collections.abc import Iterator
from pathlib import Path

from wordprobe.config import Params
from wordprobe.corpora.sources import Library
from wordprobe.lineage.lock import lock_conflicts, locked_hashes, read_lock
from wordprobe.lineage.pipeline import Stage
from wordprobe.lineage.provenance import Provenance, changed_keys, dvc_hash, flatten, public
from wordprobe.lineage.record import CELL_CODE, Lineage, selection
from wordprobe.lineage.stamps import code_stamp, is_code_stamp, is_stamp, make_stamp


class Audit:
    """Each check yields causes. What is merely not here is collected in `absent`."""

    def __init__(self, params: Params, pipeline: dict[str, Stage], library: Library) -> None:
        self._params, self._pipeline, self._library = params, pipeline, library
        self._lock = read_lock()
        self.absent: set[str] = set()

    def changed_inputs(self, name: str, recorded: Provenance) -> Iterator[str]:
        stage = self._pipeline.get(name)
        if stage is None or stage.command != recorded.command:
            yield "the stage is no longer in the pipeline"
            return
        for key in changed_keys(flatten(recorded.params), flatten(public(stage.params))):
            yield f"the parameter {key} has changed"
        if set(stage.deps) != recorded.inputs.keys() | recorded.stamps.keys():
            yield "its dependencies in dvc.yaml have changed"
        for path in filter(is_stamp, stage.deps):
            now = make_stamp(path, self._params, self._library)
            for key in changed_keys(recorded.stamps.get(path, {}), now):
                if is_code_stamp(path):
                    yield f"the module {key} has changed"
                elif key in now or (now and path.endswith("model.json")):
                    yield f"the input {key} has changed"
                else:
                    self.absent.add(key)

    def changed_outputs(self, name: str, recorded: Provenance) -> Iterator[str]:
        if name in self._lock:
            for what in lock_conflicts(recorded, self._lock[name]):
                yield f"dvc.lock has another {what}: forced by `dvc commit -f`, or a run was cut"
        elif self._lock:
            yield "dvc.lock has no record of the stage"
        for path, md5 in recorded.outputs.items():
            if not Path(path).exists():
                self.absent.add(path)
            elif dvc_hash(Path(path)) != md5:
                yield f"{path} is edited or corrupt"

    def pending(self) -> dict[str, str]:
        """The computing stages that `dvc repro` would have to look at, each with a reason."""
        reasons, stale, made = {}, set[str](), dict[str, str]()
        for name, stage in self._pipeline.items():
            if not stage.computes:
                continue
            causes = ["not run yet"]
            if all(Path(path).exists() for path in stage.outs):
                recorded = Provenance.load(stage.provenance)
                made |= recorded.outputs
                causes = list(self.changed_inputs(name, recorded))
                if any(
                    path in stale or made.get(path) != md5 for path, md5 in recorded.inputs.items()
                ):
                    causes.append("an input may change")
            if causes:
                reasons[name] = causes[0]
                stale.update(stage.outs)
        return reasons

    def changed_report(self, lineage: Lineage) -> Iterator[str]:
        for key in changed_keys(lineage.selection, selection(self._params)):
            yield f"the parameter {key} has changed"
        for module in changed_keys(lineage.code, code_stamp(CELL_CODE)):
            yield f"the module {module} has changed"

    def edited_metrics(self) -> Iterator[str]:
        outs = self._lock.get("report", {}).get("outs", [])
        for path, md5 in locked_hashes({"outs": outs}).items():
            if Path(path).exists() and dvc_hash(Path(path)) != md5:
                yield path
