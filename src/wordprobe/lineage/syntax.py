"""What a module's source says, apart from how it is written down.

Only the standard finder is used, so that a test can run this under any Python.
"""

import ast
import hashlib
import json
from collections.abc import Iterator
from importlib.util import resolve_name
from itertools import groupby
from typing import Any

# `kind` marks a `u` before a string. The others follow from the rest, or from comments.
IGNORED_FIELDS = {"kind", "ctx", "type_comment", "type_ignores"}
IMPORTERS = {"import_module", "__import__"}


def syntax_hash(source: str) -> str:
    """A hash that comments, docstrings, layout and the version of Python do not change."""
    plain = json.dumps(_plain(ast.parse(source)), sort_keys=True)
    return hashlib.sha256(plain.encode()).hexdigest()[:20]


def imported_names(source: str, package: str) -> Iterator[str]:
    """The full name of all that a module of `package` may import. `*` stands for any text."""
    for node in _running_nodes(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Call) and _last_name(node.func) in IMPORTERS:
            name = _pattern(node.args[0]) if node.args else "*"
            yield resolve_name(name, package) if name.startswith(".") else name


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
        elif text := "".join(map(_pattern, run)):
            yield ascii(text)


def _does_nothing(node: Any) -> bool:
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_docstring or isinstance(node, ast.Pass)


def _running_nodes(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    for_types_only = isinstance(node, ast.If) and _last_name(node.test) == "TYPE_CHECKING"
    for child in getattr(node, "orelse", []) if for_types_only else ast.iter_child_nodes(node):
        yield from _running_nodes(child)


def _last_name(node: ast.expr) -> str:
    return str(getattr(node, "id", None) or getattr(node, "attr", ""))


def _pattern(node: ast.expr) -> str:
    if isinstance(node, ast.JoinedStr):
        return "".join(map(_pattern, node.values))
    return str(node.value) if isinstance(node, ast.Constant) else "*"
