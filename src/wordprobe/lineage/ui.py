"""MLflow's own interface."""

import os
import sys

from filelock import FileLock

from wordprobe.lineage.store import Store


def serve_ui(store: Store, port: int) -> None:
    """Become MLflow's server, on loopback, with as few processes as it allows."""
    with FileLock(store.lock_file):
        store.open()
    options = ["--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    command = [sys.executable, "-m", "mlflow", "ui", "--backend-store-uri", store.uri, *options]
    os.execve(sys.executable, command, os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"})
