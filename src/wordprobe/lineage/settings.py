"""A stage's own settings, resolved: what params.yaml says, and the defaults for the rest."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from pydantic_core import to_jsonable_python

from wordprobe.analyses.listing import STAGE_KINDS
from wordprobe.config import BASE, Params
from wordprobe.models.settings import Loading
from wordprobe.privacy import public
from wordprobe.study.cells import Origin

WITHOUT_EFFECT = ("compute", "tracking")  # the only keys that change no result
DEFINITIONS = ("corpus", "task")  # which count only where a list names them


def run_arguments(origin: Origin, params: Params) -> dict[str, Any]:
    """The keyword arguments of the stage's `run`."""
    arguments = {name: value_at(params, key) for name, key in _argument_keys(origin).items()}
    if STAGE_KINDS[origin.kind].runs_model:
        arguments["loading"] = loading(params, origin.model)
    return arguments


def loading(params: Params, model: str = BASE) -> Loading:
    keys = _loading_keys(params, model)
    return Loading(**{field: value_at(params, key) for field, key in keys.items()})


def resolved_settings(origin: Origin, params: Params) -> dict[str, Any]:
    """All that `run_arguments` gives, by key, as it may be recorded."""
    if origin.kind in params.skip:
        return {"skip": [origin.kind]}
    keys = list(_argument_keys(origin).values())
    if STAGE_KINDS[origin.kind].runs_model:
        keys += _loading_keys(params, origin.model).values()
    return {key: public(to_jsonable_python(value_at(params, key))) for key in keys}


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


def value_at(params: Params, key: str) -> Any:
    found: Any = params
    for part in filter(None, key.split(".")):
        found = found[part] if isinstance(found, Mapping) else getattr(found, part)
    return found


def is_default(params: Params, key: str) -> bool:
    parent_key, _, name = key.rpartition(".")
    try:
        parent = value_at(params, parent_key)
    except AttributeError:  # a key of a source, which is an item of a list once resolved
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


def _loading_keys(params: Params, model: str) -> dict[str, str]:
    """Where params.yaml gives each field of `Loading`. A tuned model is read as its base is."""
    further = params.further_models.get(model)
    home = f"further_models.{model}" if further else "model"
    keys = {field: f"{home}.{field}" for field in Loading.model_fields}
    return keys if further and further.precision else keys | {"precision": "precision"}


def _argument_keys(origin: Origin) -> dict[str, str]:
    templates = STAGE_KINDS[origin.kind].settings
    return {name: template.format(**origin._asdict()) for name, template in templates.items()}
