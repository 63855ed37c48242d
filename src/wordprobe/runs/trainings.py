"""An entry of `further_models` that names a folder of checkpoints stands for a series of models."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePath, PurePosixPath
from typing import Any

from wordprobe.corpora.sources import SourceFinder
from wordprobe.keys import FurtherModel, Params, entry_of, is_found_checkpoint
from wordprobe.layout import AT_STEP
from wordprobe.models.folders import checkpoints_in
from wordprobe.models.weights import weight_files
from wordprobe.progress import notice
from wordprobe.runs.params import checked

# By each model's id, its folder within that of its entry. The entry's own model has "".
Found = Mapping[str, str]


def find_checkpoints(
    params: Params, finder: SourceFinder, recorded: Mapping[str, str] = {}
) -> dict[str, str]:
    """What the folders hold now. Where one is absent, as in a clone, `recorded` stands in."""
    found: dict[str, str] = {}
    for entry, model in _possible_trainings(params):
        folder = finder.local(model.name)
        if not folder.is_dir():
            found |= {name: inner for name, inner in recorded.items() if entry_of(name) == entry}
        elif steps := checkpoints_in(folder):
            if len(steps) > 1 and not weight_files(steps[max(steps)]):
                notice(f"{steps.pop(max(steps))} has no weights yet, so it is left out.")
            found |= {f"{entry}{AT_STEP}{step}": path.name for step, path in steps.items()}
            found |= {entry: ""} if weight_files(folder) else {}
    return found


def recorded_checkpoints(snapshots: Mapping[str, Mapping[str, Any]]) -> dict[str, str]:
    """What the folders held, by the further models of a run's lineage."""
    entries = {entry_of(name) for name in snapshots if is_found_checkpoint(name)}
    return {
        name: PurePath(snapshot["name"]).name if is_found_checkpoint(name) else ""
        for name, snapshot in snapshots.items()
        if entry_of(name) in entries
    }


def with_checkpoints(params: Params, found: Found) -> Params:
    """Return `params` with a further model for each checkpoint, in place of its entry."""
    trainings = {entry for entry, _ in _possible_trainings(params)} & set(map(entry_of, found))
    if not trainings:
        return params
    models: dict[str, FurtherModel] = {}
    for entry, model in params.further_models.items():
        if entry in trainings:
            models |= _checkpoints(entry, model, found)
        if entry not in trainings or entry in found:
            models[entry] = model
    return checked(params.model_copy(update={"further_models": models}))


def _possible_trainings(params: Params) -> Iterable[tuple[str, FurtherModel]]:
    return ((n, m) for n, m in params.further_models.items() if m.checkpoints and m.step is None)


def _checkpoints(
    entry: str, model: FurtherModel, found: Found
) -> Iterator[tuple[str, FurtherModel]]:
    prefix = entry + AT_STEP
    for step in sorted(int(n.removeprefix(prefix)) for n in found if n.startswith(prefix)):
        name = f"{prefix}{step}"
        place = {"name": str(PurePosixPath(model.name, found[name])), "series": entry, "step": step}
        yield name, model.model_copy(update=place)
