"""The kinds of job, and each one's settings as `params.yaml` resolves them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import to_jsonable_python

from wordprobe import layout
from wordprobe.corpora.sources import SourceFinder
from wordprobe.jobs import Job, Origin
from wordprobe.keys import BASE, CAN_BE_LISTED, OWN, Erasure, Induce, Params
from wordprobe.libraries import core_versions
from wordprobe.models.checkpoints import Checkpoint
from wordprobe.models.settings import Loading
from wordprobe.privacy import public
from wordprobe.storage import Stored

WITHOUT_EFFECT = ("compute", "tracking")  # the only keys that change no result
DEFINITIONS = ("corpus", "task")  # which count only where a list names them


COMMAND = "wordprobe stage "
ALWAYS_RUN = ("check", "starts", "report", "track")  # these compute nothing
BY_CORPUS = {"erasure": Erasure(), "induce": Induce()}  # for a corpus that has no entry there


class Kind(NamedTuple):
    """The command `wordprobe stage <kind> <arguments>`."""

    function: str  # of a job and the settings; by name, as it may import torch
    arguments: tuple[str, ...]  # of `task`, `model` and `corpus`, in that order
    settings: dict[str, str]  # each argument of the function, and its key in params.yaml
    stands_for: tuple[str, ...] = ()  # kinds whose results it writes


def _same(*keys: str) -> dict[str, str]:
    return dict(zip(keys, keys, strict=True))


MEASURED = ("model", "corpus")
PROBE_C = {"c": "probe.c", "c_choices": "probe.c_choices"}
KINDS = {
    "snapshot": Kind(
        "project.stages:snapshot",
        ("model",),
        {"name": "{home}.name", "revision": "{home}.revision", "revisions": "model.revisions"},
    ),
    "corpus": Kind(
        "project.stages:corpus", ("corpus",), {"seed": "seed", "keys": "corpus.{corpus}"}
    ),
    "task": Kind(
        "project.stages:task",
        ("task",),
        {"seed": "seed", "kind": "task.{task}.kind", "data": "task.{task}.data"},
    ),
    "control": Kind("tuning.controls:make_control", ("model",), _same("seed", "ablation")),
    "finetune": Kind(
        "tuning.finetune:finetune",
        ("model",),
        _same("seed", "repeats")
        | {"kind": "task.{model}.kind", "training": "task.{model}.training"},
    ),
    "features": Kind("project.stages:dump", MEASURED, _same("features")),
    "further_probes": Kind(
        "project.stages:both_probes",
        MEASURED,
        _same("seed", "features", "probe", "gaps"),
        stands_for=("probe", "gaps"),
    ),
    "tokens": Kind("measures.tokens:compute", MEASURED, {}),
    "attention": Kind("measures.attention:compute", MEASURED, _same("seed", "attention")),
    "probe": Kind("measures.tags:compute", MEASURED, _same("seed", "features", "probe")),
    "floors": Kind("measures.floors:compute", ("corpus",), {"decoding": "probe.decoding"}),
    "gaps": Kind("measures.gaps:compute", MEASURED, _same("gaps", "features") | PROBE_C),
    "steering": Kind("measures.steering:compute", MEASURED, _same("seed", "steering")),
    "knockout": Kind("measures.knockout:compute", MEASURED, _same("seed", "knockout")),
    "erasure": Kind(
        "measures.erasure:compute",
        MEASURED,
        {"seed": "seed", "erasure": "erasure.{corpus}", "c": "probe.c"},
    ),
    "induce": Kind("measures.induce:compute", MEASURED, {"induce": "induce.{corpus}"}),
    "loss": Kind(
        "measures.loss:compute",
        MEASURED,
        {"seed": "seed", "characters": "ablation.loss_characters"},
    ),
    OWN: Kind("measures.own:compute", MEASURED, {"seed": "seed", "measure": "measures.{kind}"}),
}


def kind_of(name: str) -> Kind:
    return KINDS.get(name, KINDS[OWN])


def origin_of(command: str) -> Origin:
    kind, *arguments = command.removeprefix(COMMAND).split()
    return Origin(kind, **dict(zip(kind_of(kind).arguments, arguments, strict=True)))


def is_wanted(origin: Origin, params: Params) -> bool:
    """DVC has no conditions, so it also starts jobs that the parameters do not call for."""
    kind, model = origin.kind, origin.model
    if kind in params.listed_measures(model):
        return True
    if kind in params.skip:
        return False
    if kind in CAN_BE_LISTED or kind in params.measures:
        return model == BASE or (
            kind in ("steering", "knockout") and model in params.further_models
        )
    return True


def make_job(
    params: Params, origin: Origin, root: Path, unfinished: Path, finder: SourceFinder
) -> Job:
    model = origin.model or BASE
    checkpoint, parent = (
        Checkpoint(root / layout.model(name), loading(params, model))
        for name in (model, params.parent(model))
    )
    # Of a made model, only the probe of tags is sure to have a dump before it.
    has_dump = origin.kind == "probe" or (origin.kind, model) == ("gaps", BASE)
    dumps = root / layout.features(model, origin.corpus) if has_dump else None
    versions = core_versions()
    job = Job(origin, root, unfinished, checkpoint, parent, params.compute, finder, versions, dumps)
    if earlier := params.start_parent(model):
        job.start_parent = params.source_of(earlier), loading(params, earlier)
    return job


def function_of(kind: str) -> Callable[..., Stored | None]:
    module, name = kind_of(kind).function.split(":")
    return getattr(import_module(f"wordprobe.{module}"), name)


def run_job(job: Job, settings: dict[str, Any]) -> None:
    if result := function_of(job.origin.kind)(job, **settings):
        result.save(job.root / job.origin.result)


def job_settings(origin: Origin, params: Params) -> dict[str, Any]:
    """The keyword arguments of the job's function."""
    return {name: value_at(params, key) for name, key in _argument_keys(origin, params).items()}


def loading(params: Params, model: str = BASE) -> Loading:
    keys = _loading_keys(params, model)
    return Loading(**{field: value_at(params, key) for field, key in keys.items()})


def resolved_settings(origin: Origin, params: Params) -> dict[str, Any]:
    """All that the job is given, by key, as it may be recorded."""
    if not is_wanted(origin, params):
        return {"skip": [origin.kind]}
    keys: list[str] = []
    if origin.kind == "snapshot" and (earlier := params.start_parent(origin.model)):
        fields = ("name", "revision", "trust_remote_code", "start_token", "start_with")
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
            found = found[part] if part in found else BY_CORPUS[key.partition(".")[0]]
        else:
            found = getattr(found, part)
    return found


def _argument_keys(origin: Origin, params: Params) -> dict[str, str]:
    names = origin._asdict() | {"home": _home(params, origin.model)}
    return {name: key.format(**names) for name, key in kind_of(origin.kind).settings.items()}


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
