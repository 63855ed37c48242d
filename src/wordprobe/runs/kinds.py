"""The kinds of job, and each one's settings as `params.yaml` resolves them."""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import reduce
from os.path import relpath
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

from pydantic_core import to_jsonable_python

from wordprobe import layout
from wordprobe.corpora.sources import SourceFinder
from wordprobe.jobs import Job, Origin
from wordprobe.keys import BASE, Params, is_found_checkpoint
from wordprobe.measure import SHARED_KEYS
from wordprobe.measures.own import compute as own
from wordprobe.models.checkpoints import Checkpoint, find_model
from wordprobe.models.settings import Loading
from wordprobe.privacy import public
from wordprobe.storage import Stored
from wordprobe.views.listing import MEASURES

WITHOUT_EFFECT = ("compute", "tracking")  # the only keys that change no result
DEFINITIONS = ("corpus", "task")  # which count only where a list names them


class Kind(NamedTuple):
    """A kind of job that is no measure. It makes what measures read, or judges a control."""

    function: str  # of a job and the settings; by name, as it may import torch
    settings: dict[str, str]  # each argument of the function, and its key in params.yaml


KINDS = {
    "snapshot": Kind(
        "runs.preparing:snapshot",
        {"name": "{home}.name", "revision": "{home}.revision", "revisions": "model.revisions"},
    ),
    "corpus": Kind("runs.preparing:corpus", {"seed": "seed", "keys": "corpus.{corpus}"}),
    "task": Kind(
        "runs.preparing:task",
        {"seed": "seed", "kind": "task.{task}.kind", "data": "task.{task}.data"},
    ),
    "overlap": Kind("runs.preparing:overlap", {}),
    "control": Kind("tuning.controls:make_control", {"seed": "seed", "ablation": "ablation"}),
    "finetune": Kind(
        "tuning.finetune:finetune",
        {"seed": "seed", "repeats": "repeats"}
        | {"kind": "task.{model}.kind", "training": "task.{model}.training"},
    ),
    "features": Kind("runs.preparing:dump", {"features": "features"}),
    "loss": Kind(
        "measures.loss:compute", {"seed": "seed", "characters": "ablation.loss_characters"}
    ),
}


def measures_of(params: Params, model: str, corpus: str) -> list[str]:
    """A model's measures on a corpus, in the order of the report."""

    def is_default(name: str) -> bool:
        if name not in MEASURES:
            return model == BASE
        if MEASURES[name].default_for == "none":
            return model == BASE and corpus in getattr(params, name)
        if params.is_only_on_curve(model, name) and not MEASURES[name].at_every_step:
            return False
        if name in params.skip or set(MEASURES[name].builds_on) & (set(params.skip) - listed):
            return False
        is_for_further = MEASURES[name].default_for == "all" and model in params.further_models
        return model == BASE or is_for_further or name == "probe"

    listed = with_foundations(params.listed_measures(model))
    chosen = with_foundations(filter(is_default, (*MEASURES, *params.measures)))
    return [name for name in (*MEASURES, *params.measures) if name in listed | chosen]


def with_foundations(names: Iterable[str]) -> set[str]:
    """These measures, and those that they build on."""
    return {n for name in names for n in (name, *getattr(MEASURES.get(name), "builds_on", ()))}


def make_job(
    params: Params, origin: Origin, root: Path, unfinished: Path, finder: SourceFinder
) -> Job:
    model = origin.model or BASE
    checkpoint, parent = (
        Checkpoint(root / layout.model(name), loading(params, model))
        for name in (model, params.parent(model))
    )
    if is_found_checkpoint(model):  # which is read where it lies, as a training has many
        checkpoint = parent = find_model(params.source_of(model), checkpoint.loading, finder)
    job = Job(origin, root, unfinished, checkpoint, parent, params.compute, finder, params.seed)
    if is_found_checkpoint(model) and origin.corpus:
        path, probes = Path(params.source_of(model).name).expanduser(), layout.probes(model, "any")
        job.model_name = (path if path.is_absolute() else Path(relpath(path, probes))).as_posix()
    if earlier := params.start_parent(model):
        job.start_parent = params.source_of(earlier), loading(params, earlier)
    return job


def function_of(kind: str) -> Callable[..., Stored | None]:
    """The function of a kind of job. Finding it imports what it needs."""
    if kind in KINDS:
        return resolve_name(f"wordprobe.{KINDS[kind].function}")
    return MEASURES[kind].function() if kind in MEASURES else own.compute


def run_job(job: Job, params: Params, change: Callable[[Any], Any] = lambda given: given) -> None:
    """Compute the job's result, and save it. `change` may alter its settings first."""
    kind, function = job.origin.kind, function_of(job.origin.kind)
    keys = _argument_keys(job.origin, params)
    given = change({name: value_at(params, key) for name, key in keys.items()})
    job.needs = {key: value for key, value in given.items() if key in (*SHARED_KEYS, "corpus")}
    if kind in KINDS:
        result = function(job, **given)
    elif kind in MEASURES:
        model = job.open_model() if MEASURES[kind].uses in ("weights", "head") else None
        result = function(model, job.corpus, given.get("settings"), job)
    else:
        result = function(job, given["settings"])
    if result:
        result.save(job.root / job.origin.result)


def measure_settings(origin: Origin, params: Params) -> tuple[str, Any]:
    """The key of a measure's settings in params.yaml, and their value."""
    key = _argument_keys(origin, params)["settings"]
    return key, value_at(params, key)


def loading(params: Params, model: str = BASE) -> Loading:
    keys = _loading_keys(params, model)
    return Loading(**{field: value_at(params, key) for field, key in keys.items()})


def resolved_settings(origin: Origin, params: Params) -> dict[str, Any]:
    """All that the job is given, by key, as it may be recorded."""
    keys: list[str] = []
    if origin.kind == "snapshot" and (earlier := params.start_parent(origin.model)):
        fields = ("name", "revision", "trust_remote_code", "start_token", "start_with", "tokenizer")
        keys += (f"{_home(params, earlier)}.{field}" for field in fields)
    keys += _argument_keys(origin, params).values()
    if origin.model:
        keys += _loading_keys(params, origin.model).values()
    return {key: recorded_value(params, key) for key in keys}


def recorded_value(params: Params, key: str) -> Any:
    return public(to_jsonable_python(value_at(params, key)))


def value_at(params: Params, key: str) -> Any:
    found: Any = params
    for part in filter(None, key.split(".")):
        if isinstance(found, Mapping):
            found = found[part] if part in found else _default_for_corpus(key)
        else:
            found = getattr(found, part)
    return found


def _argument_keys(origin: Origin, params: Params) -> dict[str, str]:
    """What the job's function is given, each with its key in params.yaml."""
    if origin.kind in KINDS:
        names = origin._asdict() | {"home": _home(params, origin.model)}
        return {name: key.format(**names) for name, key in KINDS[origin.kind].settings.items()}
    if measure := MEASURES.get(origin.kind):
        needs, key = measure.needs, measure.name if measure.settings else ""
        if measure.default_for == "none":
            key += f".{origin.corpus}"
    else:  # which of them a package needs is not known without running it
        needs = SHARED_KEYS if params.measures[origin.kind].is_package else ()
        key = f"measures.{origin.kind}"
    keys = {name: name for name in ("seed", *needs)} | ({"settings": key} if key else {})
    return keys | ({"corpus": f"corpus.{origin.corpus}"} if reads_rows(origin.kind) else {})


def reads_rows(kind: str) -> bool:
    return kind in MEASURES and "rows" in MEASURES[kind].reads


def _default_for_corpus(key: str) -> Any:
    """The settings of a measure on a corpus that its key does not name."""
    settings = MEASURES[key.partition(".")[0]].settings
    assert settings
    return settings()


def _loading_keys(params: Params, model: str) -> dict[str, str]:
    """Where params.yaml gives each field of `Loading`."""
    home = _home(params, model)
    keys = {field: f"{home}.{field}" for field in Loading.model_fields}
    has_precision = getattr(value_at(params, home), "precision", None)
    return keys if has_precision else keys | {"precision": "precision"}


def _home(params: Params, model: str) -> str:
    ancestor = params.ancestor(model)
    return f"further_models.{ancestor}" if ancestor in params.further_models else "model"


def selection(params: Params, read: Iterable[str]) -> dict[str, Any]:
    """Every setting beyond the keys that the stages `read`. These choose, order or label cells."""
    values = resolved(params)
    unused = [f"corpus.{name}" for name in params.corpus if name not in params.corpora]
    unused += [f"task.{name}" for name in params.task if name not in params.tasks]
    left_out = tuple(f"{key}." for key in (*read, *unused, *WITHOUT_EFFECT))
    chosen = {k: v for k, v in flatten(values).items() if not f"{k}.".startswith(left_out)}
    # The keys of a mapping choose stages as a list does, and so their order counts.
    mappings = (key for key, value in params if isinstance(value, Mapping))
    return chosen | {key: list(values[key]) for key in mappings if key not in DEFINITIONS}


def changed_selection(recorded: dict[str, Any], params: Params) -> Iterator[str]:
    values = resolved(params)
    for key, before in public(recorded).items():
        now: Any = values
        for part in key.split("."):
            now = now.get(part) if isinstance(now, dict) else None
        if before != (list(now) if isinstance(now, dict) and isinstance(before, list) else now):
            yield key


def resolved(params: Params) -> dict[str, Any]:
    return public(to_jsonable_python(params)) | {"skip": sorted(params.skip)}


def is_default(params: Params, key: str) -> bool:
    parent_key, _, name = key.rpartition(".")
    try:
        parent = value_at(params, parent_key)
    except (
        AttributeError,
        KeyError,
    ):  # a key of a source, which is an item of a list once resolved
        return False
    field = getattr(type(parent), "model_fields", {}).get(name)
    return field is not None and field.get_default(call_default_factory=True) == getattr(
        parent, name
    )


def flatten(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Values by their dotted keys. A list of one source counts as that source, as it is written."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        is_one_source = isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict)
        inner = value[0] if is_one_source else value
        if isinstance(inner, dict) and key != "revisions":  # whose keys are models' names
            flat |= flatten(inner, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def changed_keys(before: dict[str, Any], after: dict[str, Any]) -> list[str]:
    before, after = flatten(public(before)), flatten(public(after))  # 0.2 recorded whole paths
    return sorted(key for key in before.keys() | after.keys() if before.get(key) != after.get(key))


def written_values(written: dict[str, Any], keys: Iterable[str]) -> dict[str, Any]:
    """Those of the dotted `keys` that params.yaml has, with their values."""
    values = {}
    for key in keys:
        with suppress(KeyError, TypeError):
            values[key] = reduce(operator.getitem, key.split("."), written)
    return values
