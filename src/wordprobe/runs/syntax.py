"""What a module's source says, apart from how it is written down.

Only the standard library is used, so that a test can run this under any Python.
"""

import ast
import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

# `kind` marks a `u` before a string. The others follow from the rest, or from comments.
IGNORED_FIELDS = {"kind", "ctx", "type_comment", "type_ignores"}


def syntax_hash(source: str) -> str:
    """A hash that comments, docstrings, layout and the version of Python do not change."""
    return _hash(ast.parse(source))


@dataclass
class Definition:
    """A function, a class, a method, a constant or an import, and what it mentions."""

    hashes: list[str] = field(default_factory=list)
    names: set[str] = field(default_factory=set)  # each alone, or with an attribute, as in `a.b`
    attributes: set[str] = field(default_factory=set)  # of anything at all
    parameter_types: set[str] = field(default_factory=set)

    def add(self, node: ast.AST) -> None:
        self.hashes.append(_hash(node))
        self._note(node, self.names)

    def _note(self, node: ast.AST, names: set[str]) -> None:
        if isinstance(node, ast.Attribute):
            self.attributes.add(node.attr)
            if isinstance(node.value, ast.Name):
                return names.add(f"{node.value.id}.{node.attr}")
        elif isinstance(node, ast.Name):
            names.add(node.id)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            self.attributes.add(node.value)  # which `getattr` may be given
        for child in ast.iter_child_nodes(node):
            is_type = isinstance(node, ast.arg) or child is getattr(node, "returns", None)
            self._note(child, self.parameter_types if is_type else names)


class Module:
    """Its definitions by name. A method's is `Class.method`, and "" has the other statements."""

    def __init__(self, source: str) -> None:
        tree = ast.parse(source)
        self.definitions: dict[str, Definition] = defaultdict(Definition)
        self.imports: dict[str, set[str]] = defaultdict(set)  # what a name may stand for
        for node in ast.walk(tree):
            for name, target in _bindings(node):
                self.imports[name].add(target)
        for node in tree.body:
            for name, target in _bindings(node):
                self.definitions[name].hashes.append(target)
            # A library calls no method of a class without a base, so only ours can name one.
            if isinstance(node, ast.ClassDef) and not node.bases:
                for method in filter(_is_called_by_name, list(node.body)):
                    node.body.remove(method)
                    self.definitions[f"{node.name}.{_defined(method)[0]}"].add(method)
            for name in _defined(node):
                self.definitions[name].add(node)


def _bindings(node: ast.AST) -> Iterator[tuple[str, str]]:
    if isinstance(node, ast.Import):
        for alias in node.names:
            yield alias.asname or alias.name.partition(".")[0], alias.name
    elif isinstance(node, ast.ImportFrom):
        source = "." * node.level + (f"{node.module}." if node.module else "")
        yield from ((alias.asname or alias.name, source + alias.name) for alias in node.names)


def _defined(node: ast.stmt) -> list[str]:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return [node.name]
    if isinstance(node, ast.Assign | ast.AnnAssign):
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        parts = [part for target in targets for part in ast.walk(target)]
        if any(isinstance(part, ast.Attribute | ast.Subscript) for part in parts):
            return [""]  # it changes something else
        return [part.id for part in parts if isinstance(part, ast.Name)]
    is_for_types = isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
    is_import = isinstance(node, ast.Import | ast.ImportFrom)
    return [] if is_for_types or is_import or _does_nothing(node) else [""]


def _is_called_by_name(node: ast.stmt) -> bool:
    return isinstance(node, ast.FunctionDef) and not node.name.startswith("__")


def _hash(node: ast.AST) -> str:
    return hashlib.sha256(json.dumps(_plain(node), sort_keys=True).encode()).hexdigest()[:20]


def _plain(node: Any) -> Any:
    """A tree as JSON. Empty fields are left out, since each version of Python adds some."""
    if isinstance(node, list):
        return [_plain(item) for item in node if not _does_nothing(item)]
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.JoinedStr):
        return ["f", *_f_string_parts(node)]
    if isinstance(node, ast.AST):
        fields = {
            name: _plain(v) for name, v in ast.iter_fields(node) if name not in IGNORED_FIELDS
        }
        filled = {name: value for name, value in fields.items() if value not in (None, [])}
        return [type(node).__name__, filled]
    return node


def _f_string_parts(node: ast.JoinedStr) -> Iterator[Any]:
    """Versions of Python cut the literal text of an f-string in different places."""
    for is_text, run in groupby(node.values, key=lambda part: isinstance(part, ast.Constant)):
        if not is_text:
            yield from map(_plain, run)
        elif text := "".join(str(getattr(part, "value", "")) for part in run):
            yield ascii(text)


def _does_nothing(node: Any) -> bool:
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_docstring or isinstance(node, ast.Pass)
