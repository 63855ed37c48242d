"""Which code is running: the hashes of its modules, its version and its commit."""

import json
import subprocess
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Annotated

from pydantic import Field

from wordprobe.runs.syntax import Module, syntax_hash
from wordprobe.storage import Record, digest

PACKAGE = Path(__file__).parents[1]
EVERYTHING = "*"  # as an entry: all modules, whole

Hashes = dict[str, str]
Reader = Callable[[str], str | None]  # a module's source, by its path in the package
# By entries: the sources that a walk read, and its hashes. Reading is far quicker than walking.
_last_walks: dict[tuple[str, ...], tuple[dict[str, str | None], Hashes]] = {}


class Code(Record):
    version: str
    commit: Annotated[str, Field(pattern=r"^[0-9a-f]{7,64}$")] | None = None
    dirty: bool | None = None  # whether the package differed from the commit; unknown if installed
    folder: str = "src/wordprobe/"  # of the package, in its repository

    def __str__(self) -> str:
        if self.commit is None:
            return f"wordprobe {self.version}, installed from no known commit"
        changes = " with uncommitted changes" if self.dirty else ""
        return f"wordprobe {self.version}, commit {self.commit}{changes}"


def running_code(known: Iterable[Code | None] = ()) -> Code:
    """The code that runs now. One of `known` is preferred, if it is this very code.

    That keeps a report as it is when only its results have been committed since.
    """
    version = metadata.version("wordprobe")
    # An environment inside a user's repository is not part of it, so the package must be tracked.
    if not git(PACKAGE, "ls-tree", "HEAD", "__init__.py"):
        installed = json.loads(
            metadata.distribution("wordprobe").read_text("direct_url.json") or "{}"
        )
        return Code(version=version, commit=installed.get("vcs_info", {}).get("commit_id"))
    files = _present_files()
    for code in dict.fromkeys(known):
        if code and code.commit and code.dirty is False and _committed_files(code.commit) == files:
            return code
    return Code(
        version=version,
        commit=str(git(PACKAGE, "rev-parse", "HEAD")).strip(),
        dirty=_committed_files("HEAD") != files,
        folder=str(git(PACKAGE, "rev-parse", "--show-prefix")).strip(),
    )


def _present_files() -> dict[str, str]:
    """Git's hash of each file of the package.

    `git status` would not do. It goes by size and time, and so misses a small edit in the copy
    that DVC makes for a queued experiment.
    """
    listed = git(PACKAGE, "ls-files", "-z", "--cached", "--others", "--exclude-standard") or ""
    names = [n for n in listed.split("\0") if (PACKAGE / n).is_file() and not n.endswith(".pyc")]
    hashes = git(PACKAGE, "hash-object", "--", *names) or ""
    return dict(zip(names, hashes.split(), strict=False))


def _committed_files(commit: str) -> dict[str, str]:
    listed = git(PACKAGE, "ls-tree", "-r", "-z", commit) or ""
    entries = (entry.split("\t", 1) for entry in listed.split("\0") if entry)
    return {name: facts.split()[-1] for facts, name in entries if not name.endswith(".pyc")}


def git(folder: Path, *arguments: str) -> str | None:
    """What git prints, or None if it fails or is not installed."""
    command = ["git", "--no-optional-locks", "-C", str(folder), *arguments]
    try:
        done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    except FileNotFoundError:
        return None
    return None if done.returncode else done.stdout


def read_module(path: str) -> str | None:
    return (PACKAGE / path).read_text("utf-8") if (PACKAGE / path).is_file() else None


def code_hashes(entries: Sequence[str], read: Reader = read_module) -> Hashes:
    """For each module, a hash of what the functions `entries` can reach in it."""
    if EVERYTHING in entries:
        paths = sorted(path.relative_to(PACKAGE).as_posix() for path in PACKAGE.rglob("*.py"))
        return {path: _whole_hash(read(path) or "") for path in paths}
    sources, hashes = _last_walks.get(tuple(entries), ({}, {}))
    if not sources or any(read(path) != text for path, text in sources.items()):
        sources = {}
        found = reached(entries, lambda path: sources.setdefault(path, read(path)))
        hashes = {path: digest(names) for path, names in sorted(found.items())}
        _last_walks[tuple(entries)] = sources, hashes
    return dict(hashes)


def reached(entries: Sequence[str], read: Reader = read_module) -> dict[str, dict[str, list[str]]]:
    """By module and name, the hashes of all that `entries`, such as `layout:model`, can reach."""
    walk = _Walk(read)
    for module, _, name in (entry.partition(":") for entry in entries):
        walk.reach(module, name, is_entry=True)
    while named := [(m, name) for m, name in walk.methods if name.split(".")[1] in walk.attributes]:
        for module, name in named:
            walk.methods.remove((module, name))
            walk.reach(module, name)
    return walk.found


class _Walk:
    """A name leads to its definition. A method counts once its class does, and it is mentioned."""

    def __init__(self, read: Reader) -> None:
        self._read = cache(read)
        self.found: dict[str, dict[str, list[str]]] = {}
        self.attributes: set[str] = set()
        self.methods: set[tuple[str, str]] = set()  # of the classes found, until they count

    def reach(self, module: str, name: str, is_entry: bool = False) -> None:
        path, parsed = self._locate(module)
        if name not in parsed.definitions or (name in self.found.get(path, {}) and not is_entry):
            return
        definition = parsed.definitions[name]
        self.found.setdefault(path, {})[name] = definition.hashes
        self.attributes |= definition.attributes
        self.methods |= {(module, m) for m in parsed.definitions if m.startswith(f"{name}.")}
        self.reach(module, "")
        # An entry is handed objects that it does not make, and so would never name their classes.
        for mentioned in definition.names | (definition.parameter_types if is_entry else set()):
            self._follow(module, mentioned)

    def _follow(self, module: str, name: str) -> None:
        head, _, attribute = name.partition(".")
        self.reach(module, head)
        file, parsed = self._locate(module)
        for target in parsed.imports.get(head, ()):
            package, _, target = target.partition(".")
            if not package:  # a measure's folder imports its own modules so, and can be copied
                target = ".".join([*Path(file).parent.parts, target])
            elif package != "wordprobe":
                continue
            path, imported = self._locate(target)
            if not path:  # no module, but a name in one
                self._follow(*target.rpartition(".")[::2])
            for part in [attribute] if attribute else list(imported.definitions):
                self._follow(target, part)

    def _locate(self, module: str) -> tuple[str, Module]:
        folder = module.replace(".", "/")
        for path in (f"{folder}.py", f"{folder}/__init__.py") if module else ():
            if (source := self._read(path)) is not None:
                return path, _parsed(source)
        return "", _parsed("")


_parsed, _whole_hash = cache(Module), cache(syntax_hash)


def source_hash(source: str) -> str:
    """A module's hash, whole."""
    return _whole_hash(source)
