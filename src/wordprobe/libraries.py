"""The installed libraries: which were imported, and at which versions."""

import platform
import sys
from collections.abc import Iterable
from functools import cache
from importlib import metadata

from packaging.utils import canonicalize_name

from wordprobe.storage import digest

# Unfinished work is kept only while these stay as they are.
CORE = {
    *("wordprobe", "torch", "transformers", "tokenizers", "sentencepiece", "peft"),
    *("numpy", "scipy", "pyarrow"),
}
LOCAL_BUILD = " built locally, "


@cache
def core_versions() -> dict[str, str]:
    versions = {name: metadata.version(name) for name in sorted(CORE)}
    return {"python": platform.python_version(), **versions}


def imported_versions() -> dict[str, str]:
    """Of Python, wordprobe, and every library that this process has imported."""
    return dict(_versions(frozenset(libraries_of(list(sys.modules)))))


@cache
def _versions(libraries: frozenset[str]) -> dict[str, str]:
    names = sorted({"wordprobe", *libraries})
    return {name: found for name in ("python", *names) if (found := installed_version(name))}


def libraries_of(modules: Iterable[str]) -> set[str]:
    """The names under which the libraries that hold these modules were installed."""
    installed = _installed(tuple(sys.path))
    packages = {module.partition(".")[0] for module in modules}
    return {canonicalize_name(name) for package in packages for name in installed.get(package, ())}


def installed_version(library: str) -> str | None:
    """One that came from a folder or a URL can change under its version, so its hash is added."""
    if library == "python":
        return platform.python_version()
    try:
        found = metadata.distribution(library)
    except metadata.PackageNotFoundError:
        return None
    if library in CORE or not found.read_text("direct_url.json"):
        return found.version
    sources = [
        str(file.hash.value) for file in found.files or () if file.hash and file.suffix == ".py"
    ]
    return f"{found.version}{LOCAL_BUILD}{digest(sources)[:8]}"


@cache
def _installed(_search_path: tuple[str, ...]) -> dict[str, list[str]]:
    return dict(metadata.packages_distributions())
