"""What `dvc.lock` says that a stage read and wrote."""

import hashlib
from typing import Any

from ruamel.yaml import YAML

from wordprobe import layout
from wordprobe.lineage.cache import folder_hash
from wordprobe.lineage.pipeline import load_pipeline
from wordprobe.lineage.provenance import Provenance
from wordprobe.lineage.settings import changed_keys
from wordprobe.lineage.stamps import stamp_bytes
from wordprobe.params import read_yaml

NOT_RUN = "not run yet"


def read_lock() -> dict[str, Any]:
    """The entries of the stages that have run."""
    entries = read_yaml(layout.LOCK)["stages"] if layout.LOCK.exists() else {}
    return {name: entry for name, entry in entries.items() if entry["cmd"] != NOT_RUN}


def start_lock() -> None:
    """Enter every stage as not run yet, unless some stage has run.

    `dvc exp run` first checks out all outputs, and warns of each one that the lock lacks. Of one
    that is merely not in the cache, it says nothing.
    """
    if read_lock():
        return
    entries = {
        name: {
            "cmd": NOT_RUN,
            "outs": [{"path": path, "hash": "md5", "md5": "f" * 32} for path in stage.outs],
        }
        for name, stage in load_pipeline().items()
        if stage.computes or stage.kind == "check"
    }
    YAML().dump({"schema": "2.0", "stages": entries}, layout.LOCK)


def locked_hashes(items: list[dict[str, Any]]) -> dict[str, str]:
    """For a `version_aware` remote, DVC lists a folder's files in place of its hash."""
    return {
        item["path"]: item.get("md5")
        or folder_hash({file["relpath"]: file.get("md5") for file in item.get("files", [])})
        for item in items
    }


def conflicting_files(provenance: Provenance, entry: dict[str, Any]) -> list[str]:
    """The files of which `dvc.lock` has another version than the stage read or wrote."""
    stamps = {
        path: hashlib.md5(stamp_bytes(stamp)).hexdigest()
        for path, stamp in provenance.stamps.items()
    }
    locked = locked_hashes(entry.get("deps", []) + entry.get("outs", []))
    files = provenance.inputs | stamps | provenance.outputs
    return [path for path, md5 in files.items() if locked.get(path) != md5]


def conflicting_params(provenance: Provenance, entry: dict[str, Any]) -> list[str]:
    return changed_keys(provenance.params, entry.get("params", {}).get("params.yaml", {}))
