"""Which code is running: the hashes of its modules, its version and its commit."""

import fnmatch
import hashlib
import json
import subprocess
from collections.abc import Iterable
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Annotated

from pydantic import Field

from wordprobe.lineage.syntax import imported_names, syntax_hash
from wordprobe.storage import Record

PACKAGE = Path(__file__).parents[1]
Hashes = dict[str, str]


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


def module_hashes(*modules: str) -> Hashes:
    """The hash of each of `modules`, and of all of ours that they import, however indirectly."""
    files = {_module_name(path): path for path in PACKAGE.rglob("*.py")}
    hashes, waiting = Hashes(), list(modules)
    while waiting:
        for path in _files_for(waiting.pop(), files):
            name = path.relative_to(PACKAGE).as_posix()
            if name not in hashes:
                package = _module_name(path.with_name("__init__.py"))
                hashes[name], imports = _read(path.read_text("utf-8"), package)
                waiting += imports
    return dict(sorted(hashes.items()))


def source_hash(source: str, format: int) -> str:
    """A module's hash, as a lineage in that format has it."""
    return hashlib.sha256(source.encode()).hexdigest()[:20] if format == 1 else syntax_hash(source)


def _module_name(path: Path) -> str:
    parts = ("wordprobe", *path.relative_to(PACKAGE).with_suffix("").parts)
    return ".".join(parts).removesuffix(".__init__")


def _files_for(name: str, files: dict[str, Path]) -> list[Path]:
    """The modules that importing `name` runs: itself, and those that it lies in.

    The package's own `__init__` only gathers the public names, so it counts if one is imported.
    """
    parts = name.split(".")
    patterns = [".".join(parts[:end]) for end in range(2, len(parts) + 1)] or [name]
    matches = (
        fnmatch.filter(files, pattern) if "*" in pattern else [pattern] for pattern in patterns
    )
    found = [files[module] for match in matches for module in match if module in files]
    return found or ([files["wordprobe"]] if parts[0] == "wordprobe" else [])


@cache
def _read(source: str, package: str) -> tuple[str, list[str]]:
    ours = [name for name in imported_names(source, package) if name.startswith(("wordprobe", "*"))]
    return syntax_hash(source), ours
