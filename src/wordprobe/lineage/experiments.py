"""Files of other DVC experiments, and MLflow's own interface."""

import os
import sys
from pathlib import Path

from filelock import FileLock

from wordprobe.errors import WordprobeError
from wordprobe.lineage.store import Store


def read_from_experiment(name: str, path: Path) -> bytes:
    import dvc.api

    try:
        return bytes(dvc.api.read(path.as_posix(), rev=name, mode="rb"))
    except Exception as error:  # DVC, git and the file system share no base class
        raise WordprobeError(
            f"'{name}' is no folder, and no DVC experiment or commit that holds {path}. "
            "`dvc exp list` names the experiments."
        ) from error


def serve_ui(store: Store, port: int) -> None:
    """Become MLflow's server, on loopback, with as few processes as it allows."""
    with FileLock(store.lock_file):
        store.open()
    options = ["--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    command = [sys.executable, "-m", "mlflow", "ui", "--backend-store-uri", store.uri, *options]
    os.execve(sys.executable, command, os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"})
