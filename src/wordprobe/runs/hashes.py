"""The MD5 of a file or a folder, in the form that DVC gives it too."""

import hashlib
import json
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from wordprobe.storage import file_hash, files_in


def output_hash(path: Path) -> str:
    return hash_with_files(path)[0]


def hash_with_files(path: Path) -> tuple[str, list[str]]:
    """The MD5 of a file or a folder, and those of its files."""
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
