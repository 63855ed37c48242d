"""What a user's measure really reads and imports, and whether that has changed since.

Inside the project it may read only what a stamp covers. What it takes from outside cannot be known
before it runs, so its provenance keeps a hash of each such file, and each library's version.
"""

import json
import os
import re
import site
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, TextIO

from wordprobe import layout
from wordprobe.errors import WordprobeError
from wordprobe.libraries import CORE, installed_version, libraries_of
from wordprobe.own_files import imported_modules
from wordprobe.privacy import public_text
from wordprobe.progress import notice
from wordprobe.storage import digest, file_hash, is_litter, remove, write_text

LIBRARY = "library "
# A provenance may be published, and holds no absolute path. These say where its files are.
PLACES = layout.SCRATCH / "outside"
INSTALLED = (sys.prefix, sys.base_prefix, site.getusersitepackages(), str(Path(__file__).parent))
JOURNAL = "reads.jsonl"
SYSTEM = ("/proc", "/sys", "/dev", "/etc", "/run")  # where libraries ask about the machine


@dataclass(eq=False)
class Reads:
    paths: set[Path] = field(default_factory=set)  # files that were opened, and folders listed
    written: set[Path] = field(default_factory=set)
    journal: TextIO | None = None  # gets each path as it is first read, in case of a kill

    def add(self, path: Path) -> None:
        if path not in self.paths:
            self.paths.add(path)
            if self.journal and path not in self.written and Reads({path}).beyond(()):
                print(json.dumps([str(path), _last_change(path)]), file=self.journal, flush=True)

    def beyond(self, known: Iterable[Path]) -> list[Path]:
        """What was read, but for `known` paths, installed libraries and the measure's own files."""
        folders = [folder.resolve() for folder in (*known, *map(Path, (*INSTALLED, *SYSTEM)))]
        return [
            path
            for path in sorted(self.paths - self.written)
            if not any(map(path.resolve().is_relative_to, folders))
        ]


_running: list[Reads] = []


@contextmanager
def watching(unfinished: Path) -> Iterator[Reads]:
    """Note what is read meanwhile. Modules that are no library's are read anew.

    The work in `unfinished` rests on what an interrupted run read. So those paths count as read
    too, and if one has changed since, that work is deleted.
    """
    _start_watching()
    earlier = _read_before(unfinished)
    callers = {name: sys.modules.pop(name) for name in _own_modules()}
    modules = set(sys.modules)
    with (unfinished / JOURNAL).open("a", encoding="utf-8") as journal:
        _running.append(reads := Reads(earlier, journal=journal))
        try:
            yield reads
        finally:
            _running.remove(reads)
            files = map(_file_of, sys.modules.keys() - modules)
            reads.paths.update(filter(None, files))  # a compiled module is never opened
            for name in _own_modules():
                del sys.modules[name]
            sys.modules.update(callers)


def _read_before(unfinished: Path) -> set[Path]:
    journal = unfinished / JOURNAL
    lines = journal.read_text("utf-8").splitlines() if journal.exists() else []
    entries = ((Path(path), state) for path, state in map(json.loads, lines))
    states = {
        path: state for path, state in entries if not path.is_relative_to(unfinished.resolve())
    }
    if changed := [path for path, state in states.items() if _last_change(path) != state]:
        notice(f"Starting again: {changed[0]} has changed since the unfinished work read it.")
        remove(unfinished)
    unfinished.mkdir(parents=True, exist_ok=True)
    return set() if changed else set(states)


def _last_change(path: Path) -> int | None:
    return path.stat().st_ctime_ns if path.exists() else None


def _own_modules() -> list[str]:
    """The loaded modules of each package that is no library, and can be imported a second time."""
    packages = defaultdict(list)
    for name in list(sys.modules):
        packages[name.partition(".")[0]].append(name)
    own = []
    for package, names in packages.items():
        files = [file for file in map(_file_of, names) if file]
        is_source = all(file.suffix == ".py" for file in files)
        is_ours = package in ("__main__", "wordprobe", *CORE)
        if is_source and not is_ours and Reads(set(files[:1])).beyond(()):
            own += [] if libraries_of([package]) else names
    return own


def _file_of(module: str) -> Path | None:
    origin = getattr(getattr(sys.modules[module], "__spec__", None), "origin", None)
    return Path(origin) if origin and Path(origin).is_absolute() else None


@cache
def _start_watching() -> None:
    sys.addaudithook(_note_event)  # which cannot be removed


def _note_event(event: str, arguments: tuple[Any, ...]) -> None:
    if not _running or event not in ("open", "os.listdir", "os.scandir"):
        return
    name = "." if arguments[0] is None else arguments[0]
    if not isinstance(name, str | Path):
        return
    path, reads = _absolute(name), _running[-1]
    if path.suffix == ".pyc" and path.parent.name == "__pycache__":  # it stands for its source
        path = path.parent.with_name(f"{path.name.partition('.')[0]}.py")
    if event != "open":
        # Python itself lists folders in search of modules.
        if "importlib" not in sys._getframe(1).f_code.co_filename:
            reads.add(path)
    elif arguments[2] & (os.O_WRONLY | os.O_TRUNC | os.O_CREAT):
        reads.written.add(path)
    elif path.is_file():
        reads.add(path)


def _absolute(path: str | Path) -> Path:
    """Without following links."""
    return Path(os.path.normpath(Path(path).absolute()))


def outside(paths: list[Path], homes: list[Path], code: str) -> list[Path]:
    """Those of `paths` that are not in the project. A change of any other would go unseen."""
    found = []
    for path in paths:
        inside = [
            form.relative_to(home.resolve())
            for form in (path, path.resolve())  # a link counts where it lies and where it points
            for home in homes
            if form.is_relative_to(home.resolve())
        ]
        if name := next((name for name in inside if not re.match(r"\.\w", str(name))), None):
            raise WordprobeError(
                f"{code} read {name}, and a change of that would go unseen. Name it in one of "
                "the measure's settings, beside `code`."
            )
        found += [path] if not inside and path.exists() else []
    return found


def record_outside(paths: list[Path], code: list[Path], home: Path) -> dict[str, str]:
    """By name, a hash of each of `paths`, and the version of each library that the code imports."""
    sources = [path for path in (*code, *paths) if path.suffix == ".py"]
    modules = [module for source in sources for module in imported_modules(source)]
    # A notebook may have imported one already, and then the measure opened no file for it.
    earlier = (_file_of(module) for module in modules if module in sys.modules)
    paths = sorted({*paths, *Reads(set(filter(None, earlier))).beyond(code)})
    names = [f"{LIBRARY}{library}" for library in sorted(libraries_of(modules) - CORE)]
    for path in paths:
        names.append(_name_of(path))
        write_text(home / PLACES / digest(names[-1]), str(path))
    return {name: state for name in names if (state := _state_now(name, home))}


def changed_outside(recorded: dict[str, str], home: Path) -> dict[str, str | None]:
    """What is no longer as `record_outside` had it, with its state now; None if it is not here."""
    now = {name: _state_now(name, home) for name in recorded}
    return {name: state for name, state in now.items() if state != recorded[name]}


def _name_of(path: Path) -> str:
    """A module on Python's search path goes by its place there, as another may take that place."""
    names = (path.relative_to(folder) for folder in _search_path() if path.is_relative_to(folder))
    found = (name.as_posix() for name in names if _on_search_path(name.as_posix()) == path)
    return next(found, public_text(str(path)))


def _search_path() -> list[Path]:
    return [_absolute(folder) for folder in sys.path if folder]


def _on_search_path(name: str) -> Path | None:
    return next(filter(Path.is_file, (folder / name for folder in _search_path())), None)


def _state_now(name: str, home: Path) -> str | None:
    if name.startswith(LIBRARY):
        return installed_version(name.removeprefix(LIBRARY))
    path, place = _on_search_path(name), home / PLACES / digest(name)
    if path is None and place.is_file():
        path = Path(place.read_text("utf-8"))
    if path and path.is_dir():
        return digest(sorted(child.name for child in path.iterdir() if not is_litter(child)))
    return file_hash(path) if path and path.is_file() else None
