"""MLflow's own interface."""

import os
import socket
import subprocess
import sys
from collections.abc import Callable

from filelock import FileLock

from wordprobe.errors import WordprobeError
from wordprobe.lineage.store import Store

HOST = "127.0.0.1"
# This process becomes the server, so another waits for it and opens the browser.
OPEN_WHEN_READY = """
import sys, time, urllib.request, webbrowser
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
for _ in range(120):
    time.sleep(1)
    try:
        direct.open(sys.argv[1] + "/health", timeout=5)
    except OSError:
        continue
    sys.exit(not webbrowser.open(sys.argv[2]))
"""


def serve_ui(store: Store, port: int, say: Callable[[str], None]) -> None:
    """Become MLflow's server, on loopback, with as few processes as it allows."""
    with socket.socket() as other:
        if other.connect_ex((HOST, port)) == 0:  # whose runs would pass for this project's
            raise WordprobeError(f"Port {port} is in use. Stop that server, or give --port.")
    with FileLock(store.lock_file):
        store.experiments(store.open())
    address = f"http://{HOST}:{port}"
    studies, _ = store.pages(address)
    say(f"MLflow is starting. Ctrl-C stops it. The studies are at\n{studies}")
    if sys.stdout.isatty() or "BROWSER" in os.environ:
        subprocess.Popen([sys.executable, "-c", OPEN_WHEN_READY, address, studies])
    options = ["--host", HOST, "--port", str(port), "--workers", "1"]
    command = [sys.executable, "-m", "mlflow", "ui", "--backend-store-uri", store.uri, *options]
    os.execve(sys.executable, command, os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"})
