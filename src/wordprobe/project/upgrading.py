"""Bringing a project that an earlier release made up to date."""

import io
import re
import sys
from functools import reduce
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.representer import RoundTripRepresenter, SafeRepresenter
from ruamel.yaml.tokens import AnchorToken, ScalarToken

from wordprobe import layout
from wordprobe.errors import WordprobeError
from wordprobe.keys import Params
from wordprobe.migrations import current_output
from wordprobe.progress import notice
from wordprobe.project.dvc import read_lock
from wordprobe.project.ownership import move_old_checkpoints, set_aside
from wordprobe.project.pipeline import (
    TEMPLATE,
    Project,
    body_of,
    our_definitions,
    paths_of,
    variables,
)
from wordprobe.project.records import is_record
from wordprobe.runs.params import load_params, parse_params, read_yaml
from wordprobe.settings import Settings
from wordprobe.storage import LITTER, write_text

USUAL_PARAMS = layout.TEMPLATES / "presets/quick.yaml"
PUSH_TEXT = "push_text"
DVC_IGNORE = Path(".dvcignore")


def upgrade() -> list[Path]:
    """Bring the current project's `dvc.yaml` and `params.yaml` up to date.

    Values, comments and the user's own stages stay, and the checkpoints that wordprobe wrote move
    to `models/_wordprobe`. Returns the files that were changed.
    """
    if is_record():
        raise WordprobeError(
            "This is a published record, which must stay as it is. Copy its params.yaml into a "
            "new project, and upgrade that."
        )
    load_params()
    read_yaml(layout.PIPELINE)  # a fault in any is reported before anything is changed
    read_lock()
    upgrades = {layout.PARAMS: _upgraded_params, layout.PIPELINE: _upgraded_pipeline}
    if DVC_IGNORE.exists():
        upgrades[DVC_IGNORE] = _ignoring_litter
    if layout.LOCK.exists():
        upgrades[layout.LOCK] = _upgraded_lock
    texts = {path: change(path.read_text("utf-8-sig")) for path, change in upgrades.items()}
    changed = [path for path, text in texts.items() if text != path.read_text("utf-8-sig")]
    move_old_checkpoints(Project.load())
    for path in changed:
        if path != DVC_IGNORE:
            notice(f"The earlier {path} is kept as {set_aside(path)}.")
        line_end = "\r\n" if b"\r\n" in path.read_bytes() else "\n"
        write_text(path, texts[path].replace("\n", line_end))
    return changed


def _upgraded_lock(text: str) -> str:
    """With today's paths, so that DVC goes on knowing the checkpoints in its cache."""
    lock, has_moved = _yaml().load(text), False
    for entry in our_definitions(lock).values():
        for item in (*entry.get("deps", []), *entry.get("outs", [])):
            has_moved |= item["path"] != current_output(item["path"])
            item["path"] = current_output(item["path"])
    return _dumped(lock) if has_moved else text


def _ignoring_litter(text: str) -> str:
    lacking = [pattern for pattern in LITTER if pattern not in text.splitlines()]
    return "\n".join([*text.splitlines(), *lacking, ""]) if lacking else text


def _upgraded_params(text: str) -> str:
    params, yaml = load_params(), _yaml()
    written = _written_out(yaml.load(text), set())
    has_added = _add_keys(written, yaml.load(USUAL_PARAMS), params)
    upgraded = _dumped(written) if has_added or anchor_lines(text) else text
    if parse_params(YAML(typ="safe", pure=True).load(upgraded)) != params:
        raise WordprobeError(
            "params.yaml could not be upgraded without changing a value, so it is as it was. "
            "Write out its anchors and merges by hand."
        )
    return upgraded


def _add_keys(written: Any, usual: Any, values: Settings) -> bool:
    """Add the keys that `dvc exp run -S` would miss: with their defaults, so no result changes."""
    has_added = False
    for key in usual:
        value = getattr(values, key)
        if key not in written:
            has_added = True
            # At the front, since a comment on what follows the mapping hangs on its last key.
            place = len(written) if isinstance(values, Params) else 0
            written.insert(place, key, to_jsonable_python(value))
            comment = usual.ca.items.get(key, [None] * 3)[2]
            if comment and comment.value.startswith("#") and not written.fa.flow_style():
                written.yaml_add_eol_comment(comment.value.splitlines()[0], key, column=0)
        elif isinstance(value, Settings):
            has_added |= _add_keys(written[key], usual[key], value)
    return has_added


def _upgraded_pipeline(text: str) -> str:
    """Today's stages, with the user's own, and with what the docs let them set in ours."""
    if not Project.load().is_outdated:
        return text
    template = TEMPLATE.read_text("utf-8")
    theirs = _written_out(_yaml().load(text), set())
    pushes_text = variables(theirs).get(PUSH_TEXT, False)
    if pushes_text:
        template = template.replace(f"&{PUSH_TEXT} false", f"&{PUSH_TEXT} true")
    todays = _yaml().load(template)
    stages, ours = todays["stages"], our_definitions(theirs)
    for group, stage in theirs["stages"].items():
        if group not in ours and group in stages:
            raise WordprobeError(f"dvc.yaml: wordprobe now has a stage `{group}`. Rename yours.")
        if group not in ours:
            stages[group] = stage
            stages.ca.items[group] = theirs["stages"].ca.items.get(group, [None] * 4)
            # A comment above it hangs on what stands before, and would go with a stage of ours.
            above = re.search(rf"(?m)((?:^ *#.*\n)+) +{re.escape(group)}:", text)
            if above and above[1].strip() not in _dumped(todays):
                lines = re.sub(r"(?m)^ *# ?", "", above[1])
                stages.yaml_set_comment_before_after_key(group, lines, indent=2)
        elif group in stages:
            _keep_options(body_of(stage), body_of(stages[group]))
    if "check" in ours and "deps" in ours["check"]:
        stages["check"]["deps"] = ours["check"]["deps"]
    own = {k: v for k, v in variables(theirs).items() if k not in {PUSH_TEXT, *dict(load_params())}}
    todays["vars"] += [entry for entry in theirs.get("vars", []) if isinstance(entry, str)]
    todays["vars"] += [{key: value} for key, value in own.items()]
    todays.update({key: value for key, value in theirs.items() if key not in ("vars", "stages")})
    return template if todays == _yaml().load(template) else _dumped(todays)


def _keep_options(earlier: Any, body: Any) -> None:
    """What the user set on an output, such as `push` or `remote`."""
    options = {
        current_output(p): o
        for out in earlier.get("outs", [])
        if isinstance(out, dict)
        for p, o in out.items()
    }
    for index, path in enumerate(paths_of(body, "outs")):
        usual = body["outs"][index][path] if isinstance(body["outs"][index], dict) else {}
        set_by_user = {
            key: value for key, value in options.get(path, {}).items() if usual.get(key) != value
        }
        if set_by_user:
            body["outs"][index] = {path: {**usual, **set_by_user}}


def anchor_lines(text: str) -> list[int]:
    return [
        token.start_mark.line + 1
        for token in YAML(typ="safe", pure=True).scan(text)
        if isinstance(token, AnchorToken)
        or (isinstance(token, ScalarToken) and token.plain and token.value == "<<")
    ]


def without_anchors(text: str) -> str:
    """The same values, each written where it applies, since `dvc exp run -S` gets anchors wrong."""
    return _dumped(_written_out(_yaml().load(text), set())) if anchor_lines(text) else text


def with_values(text: str, changes: dict[str, Any]) -> str:
    """YAML with these dotted keys set, and its comments kept."""
    content = _yaml().load(text)
    for key, value in changes.items():
        *parents, last = key.split(".")
        parent = reduce(lambda mapping, part: mapping.setdefault(part, {}), parents, content)
        if not parent and isinstance(parent, CommentedMap):
            parent.fa.set_flow_style()  # or its keys would land below the next comment
        parent[last] = value
    return _dumped(_written_out(content, set()))


def _written_out(node: Any, seen: set[int]) -> Any:
    """A copy that shares nothing. Comments stay where their value first stands."""
    if isinstance(node, CommentedMap):
        keys = dict.fromkeys([*(key for merged in node.merge for key in merged), *node])
        result: Any = CommentedMap(
            (_written_out(k, seen), _written_out(node[k], seen)) for k in keys
        )
    elif isinstance(node, CommentedSeq):
        result = CommentedSeq(_written_out(item, seen) for item in node)
    else:
        if hasattr(node, "yaml_set_anchor"):
            node.yaml_set_anchor(None)
        return node
    if node.fa.flow_style():
        result.fa.set_flow_style()
    if id(node) not in seen:
        seen.add(id(node))
        result.ca.comment, result.ca.end = node.ca.comment, node.ca.end
        for key, comments in node.ca.items.items():  # an alias is given those of its anchor
            result.ca.items[key] = [None if id(c) in seen else c for c in comments]
            seen.update(map(id, comments))
    return result


def _yaml() -> YAML:
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, sys.maxsize
    yaml.indent(mapping=2, sequence=4, offset=2)
    return yaml


def _dumped(content: Any) -> str:
    yaml, text = _yaml(), io.StringIO()
    yaml.Representer = _Representer
    yaml.dump(content, text)
    return text.getvalue()


class _Representer(RoundTripRepresenter):
    """Writes `null`, where ruamel would leave a blank."""


_Representer.add_representer(type(None), SafeRepresenter.represent_none)
