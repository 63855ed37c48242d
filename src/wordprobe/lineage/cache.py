"""DVC's hashes, and its cache."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from wordprobe.storage import file_hash, files_in, remove


def dvc_hash(path: Path) -> str:
    return hash_with_files(path)[0]


def hash_with_files(path: Path) -> tuple[str, list[str]]:
    """The MD5 that DVC gives a file or a folder, and those of its files."""
    if path.is_file():
        md5 = file_hash(path, "md5")
        return md5, [md5]
    names = files_in(path)
    with ThreadPoolExecutor() as threads:  # MD5 is slower than a disk
        md5s = list(threads.map(lambda name: file_hash(path / name, "md5"), names))
    return folder_hash(dict(zip(names, md5s, strict=True))), md5s


def folder_hash(files: Mapping[str, str]) -> str:
    listing = [{"md5": files[name], "relpath": name} for name in sorted(files)]
    return f"{hashlib.md5(json.dumps(listing).encode()).hexdigest()}.dir"


def cached_listing(md5: str) -> dict[str, str]:
    """The MD5 of each file of the folder with this hash, if the cache knows that folder."""
    cached = _cached(_cache_folder(), md5)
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


def has_remote() -> bool:
    return bool(_config().get("remote"))


def _cached(cache: Path, md5: str) -> Path:
    return cache / md5[:2] / md5[2:]


def _cache_folder() -> Path:
    return Path(_config().get("cache", {}).get("dir", ".dvc/cache"), "files", "md5")


def _config() -> dict[str, Any]:
    if not Path(".dvc").is_dir():
        return {}
    from dvc.config import Config

    return Config(".dvc")
