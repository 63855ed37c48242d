"""Giving an older `dvc.yaml` what today's has. Nothing of the user's is taken away."""

import hashlib
import io
import sys
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.scalarbool import ScalarBoolean

from wordprobe import layout
from wordprobe.lineage.pipeline import (
    ALWAYS_RUN,
    body_of,
    kind_of,
    our_definitions,
    path_of,
    variables,
)
from wordprobe.params import read_yaml

PUSH_TEXT = "push_text"
TEMPLATE = layout.TEMPLATES / "pipeline.yaml"
# The SHA-256 of each released dvc.yaml. One that was never edited is simply replaced.
RELEASED = {
    "7df1ac796dfd2abdc87ff17c2a660c614443f568f22e462ce7ae30191299766c",
    "7d9ce95c075e8fc6099a3ccfcee801d001488ad14e9b521bbfac5bf4be177cf2",
}
SOURCES = ("corpus.${item}", "task.${item}.data")  # as `params`, they put URLs in dvc.lock


def is_outdated() -> bool:
    return _merge(read_yaml(layout.PIPELINE), read_yaml(TEMPLATE))


def upgraded_pipeline(text: str) -> str:
    if hashlib.sha256(text.encode()).hexdigest() in RELEASED:
        return TEMPLATE.read_text("utf-8")
    yaml, written = YAML(), io.StringIO()
    yaml.preserve_quotes, yaml.width = True, sys.maxsize
    yaml.indent(mapping=2, sequence=4, offset=2)
    pipeline = yaml.load(text)
    template = read_yaml(TEMPLATE)
    # One object with an anchor, so that the key under `vars` stands for every output's flag.
    pushes = variables(pipeline).get(PUSH_TEXT, ScalarBoolean(False, anchor=PUSH_TEXT))
    if not _merge(pipeline, _with_flag(template, pushes)):
        return text
    pipeline.insert(0, "vars", pipeline["vars"])  # the anchor is written where it first stands
    yaml.dump(pipeline, written)
    return written.getvalue()


def _with_flag(node: Any, flag: Any) -> Any:
    if isinstance(node, dict):
        return {
            k: flag if k in ("push", PUSH_TEXT) else _with_flag(v, flag) for k, v in node.items()
        }
    return [_with_flag(item, flag) for item in node] if isinstance(node, list) else node


def _merge(pipeline: dict[str, Any], template: dict[str, Any]) -> bool:
    """Add to `pipeline` what it lacks, and say whether there was anything."""
    stages, changed = pipeline["stages"], False
    for key, value in variables(template).items():
        if key not in variables(pipeline):
            pipeline.setdefault("vars", []).append({key: value})
            changed = True
    present = our_definitions(pipeline)
    for group, definition in template["stages"].items():
        if group in present:
            changed |= _merge_stage(body_of(stages[group]), body_of(definition))
        elif group not in stages and kind_of(definition) not in ALWAYS_RUN:
            stages[group], changed = definition, True
    return changed


def _merge_stage(body: dict[str, Any], wanted: dict[str, Any]) -> bool:
    changed = False
    for key in SOURCES:
        if key in body.get("params", []):
            body["params"].remove(key)
            changed = True
    for part in ("deps", "params", "outs", "metrics"):
        for entry in wanted.get(part, []):
            entries = body.setdefault(part, [])
            found = next((e for e in entries if path_of(e) == path_of(entry)), None)
            if found is None:
                entries.insert(0, entry)  # a comment after the last entry stays there
                changed = True
            elif isinstance(entry, dict) and isinstance(found, str):
                entries[entries.index(found)], changed = entry, True
            elif isinstance(entry, dict):
                options = found[path_of(entry)]
                for option in entry[path_of(entry)].keys() - options.keys():
                    options[option], changed = entry[path_of(entry)][option], True
    return changed
