"""What `dvc.lock` says that a stage read and wrote."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from wordprobe.lineage.provenance import Provenance, changed_keys, flatten, public
from wordprobe.lineage.stamps import stamp_bytes
from wordprobe.params import read_yaml


def read_lock() -> dict[str, Any]:
    path = Path("dvc.lock")
    return dict(read_yaml(path)["stages"]) if path.exists() else {}


def locked_hashes(entry: dict[str, Any]) -> dict[str, str]:
    return {item["path"]: item["md5"] for item in entry.get("deps", []) + entry.get("outs", [])}


def lock_conflicts(provenance: Provenance, entry: dict[str, Any]) -> Iterator[str]:
    """Where `dvc.lock` claims what the stage did not do, as it does after `dvc commit -f`."""
    stamps = {
        path: hashlib.md5(stamp_bytes(s)).hexdigest() for path, s in provenance.stamps.items()
    }
    locked = locked_hashes(entry)
    for path, md5 in (provenance.inputs | stamps | provenance.outputs).items():
        if locked.get(path) != md5:
            yield path
    params = public(entry.get("params", {}).get("params.yaml", {}))
    yield from changed_keys(flatten(provenance.params), flatten(params))
