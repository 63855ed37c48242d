"""DVC's hashes, and its cache."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

from wordprobe.storage import file_hash


def dvc_hash(path: Path) -> str:
    return hash_with_files(path)[0]


def hash_with_files(path: Path) -> tuple[str, list[str]]:
    """The MD5 that DVC gives a file or a folder, and those of its files."""
    if path.is_file():
        md5 = file_hash(path, "md5")
        return md5, [md5]
    names = sorted(file.relative_to(path).as_posix() for file in path.rglob("*") if file.is_file())
    listing = [{"md5": file_hash(path / name, "md5"), "relpath": name} for name in names]
    md5 = hashlib.md5(json.dumps(listing).encode()).hexdigest()
    return f"{md5}.dir", [item["md5"] for item in listing]


def evict_corrupt(md5s: Iterable[str]) -> None:
    """Remove the cached copies of these files whose content is no longer what their name says.

    An output is a hard link into the cache, so whoever overwrites it corrupts both. DVC trusts
    its cache, and would put the corrupt copy back in place of a freshly computed one.
    """
    if not Path(".dvc").is_dir():
        return
    from dvc.config import Config

    cache = Path(Config(".dvc")["cache"].get("dir", ".dvc/cache"), "files", "md5")
    for md5 in set(md5s):
        cached = cache / md5[:2] / md5[2:]
        if cached.is_file() and file_hash(cached, "md5") != md5:
            cached.unlink()
