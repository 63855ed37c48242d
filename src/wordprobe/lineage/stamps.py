"""Hashes of what DVC cannot watch by path: installed code, and the user's own files."""

import ast
import hashlib
import json
from functools import cache
from pathlib import Path

from wordprobe import layout
from wordprobe.config import Params
from wordprobe.corpora.sources import Library, describe
from wordprobe.storage import file_hash

PACKAGE = Path(__file__).parents[1]
Stamp = dict[str, str]


def is_stamp(path: str) -> bool:
    return Path(path).is_relative_to(layout.STAMPS)


def is_code_stamp(path: str) -> bool:
    return Path(path).is_relative_to(layout.STAMPS / "code")


def make_stamp(path: str, params: Params, library: Library) -> Stamp:
    """The content that the stamp at `path` should have now."""
    match Path(path).relative_to(layout.STAMPS).with_suffix("").parts:
        case ("code", kind):
            return code_stamp(f"stages.{kind}")
        case ("corpus", name):
            sources = params.corpus[name].sources
        case ("task", name):
            sources = params.task[name].data.sources
        case _:
            folder = library.local(params.model.name)  # a name on the hub has no files here
            return {
                file.name: file_hash(file) for file in sorted(folder.glob("*")) if file.is_file()
            }
    return {describe(s): library.checksum(s) for s in sources if not library.is_missing(s)}


def stamp_bytes(stamp: Stamp) -> bytes:
    # Not storage.FORMAT: stored locks hold the hash of these bytes, so they must not move with it.
    return json.dumps({"format": 1, "hashes": stamp}, indent=2, sort_keys=True).encode()


def code_stamp(module: str) -> Stamp:
    """A hash of `module`, and of each module of ours that it imports, however indirectly."""
    stamp, waiting = {}, [module]
    while waiting:
        for path in PACKAGE.glob(waiting.pop().replace(".", "/") + ".py"):
            if (name := path.relative_to(PACKAGE).as_posix()) not in stamp:
                stamp[name], imports = _read_module(path.read_text("utf-8"))
                waiting += imports
    return dict(sorted(stamp.items()))


@cache
def _read_module(source: str) -> tuple[str, list[str]]:
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += [str(node.module), *(f"{node.module}.{alias.name}" for alias in node.names)]
        elif isinstance(node, ast.JoinedStr):
            # import_module(f"wordprobe.analyses.tuning.{kind}") may load any module that fits.
            parts = (str(p.value) if isinstance(p, ast.Constant) else "*" for p in node.values)
            names.append("".join(parts))
    ours = [name.removeprefix("wordprobe.") for name in names if name.startswith("wordprobe.")]
    return hashlib.sha256(source.encode()).hexdigest()[:20], ours
