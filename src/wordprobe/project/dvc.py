"""DVC's cache, and what `dvc.lock` says that a stage read and wrote."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from wordprobe import layout
from wordprobe.runs.hashes import folder_hash
from wordprobe.runs.params import read_yaml
from wordprobe.storage import file_hash, remove

NOT_RUN = "not run yet"
LEFT_OUT = "{}\n"  # stands for an output that no job of its stage writes


def cached_listing(md5: str, root: Path = Path()) -> dict[str, str]:
    """The MD5 of each file of the folder with this hash, if the cache knows that folder."""
    cached = _cached(_cache_folder(root), md5)
    if not md5.endswith(".dir") or not cached.is_file():
        return {}
    return {item["relpath"]: item["md5"] for item in json.loads(cached.read_bytes())}


def evict_corrupt(md5s: Iterable[str]) -> None:
    """Remove the cached copies of these files whose content is no longer what their name says.

    An output is a hard link into the cache, so whoever overwrites it corrupts both. DVC trusts
    its cache, and would put the corrupt copy back in place of a freshly computed one.
    """
    cache = _cache_folder()
    for md5 in set(md5s):
        cached = _cached(cache, md5)
        if cached.is_file() and file_hash(cached, "md5") != md5:
            remove(cached)


def _cached(cache: Path, md5: str) -> Path:
    return cache / md5[:2] / md5[2:]


def _cache_folder(root: Path = Path()) -> Path:
    from dvc.config import Config

    config = Config(str(root / ".dvc")) if (root / ".dvc").is_dir() else {}
    return root / config.get("cache", {}).get("dir", ".dvc/cache") / "files/md5"


def read_lock(root: Path = Path()) -> dict[str, Any]:
    """The entries of the stages that have run."""
    entries = read_yaml(root / layout.LOCK)["stages"] if (root / layout.LOCK).exists() else {}
    return {name: entry for name, entry in entries.items() if entry["cmd"] != NOT_RUN}


def locked_hashes(items: list[dict[str, Any]]) -> dict[str, str]:
    """For a `version_aware` remote, DVC lists a folder's files in place of its hash."""
    return {
        item["path"]: item.get("md5")
        or folder_hash({file["relpath"]: file.get("md5") for file in item.get("files", [])})
        for item in items
    }
