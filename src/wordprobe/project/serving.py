"""MLflow's interface to a project's store, on loopback."""

import os
import signal
import socket
import subprocess
import sys
import time
import urllib.request
import webbrowser
from collections.abc import Callable
from contextlib import suppress

from wordprobe.errors import WordprobeError
from wordprobe.project.store import Store, using_mlflow
from wordprobe.project.tracking import fill

HOST = "127.0.0.1"
# A Ctrl-C that reached the server's processes would be passed on between them, and the second one
# ends in a traceback. So they do not hear it, and this process stops them.
DEAF_MLFLOW = """
import runpy, signal
if hasattr(signal, "pthread_sigmask"):
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
runpy.run_module("mlflow", run_name="__main__")
"""


def serve_ui(store: Store, port: int, say: Callable[[str], None]) -> None:
    """Run MLflow's server until Ctrl-C, with as few processes as it allows."""
    with socket.socket() as other:
        if other.connect_ex((HOST, port)) == 0:  # whose runs would pass for this project's
            raise WordprobeError(f"Port {port} is in use. Stop that server, or give --port.")
    fill(store)
    address = f"http://{HOST}:{port}"
    studies, _ = store.pages(address)
    say(f"MLflow is starting. Ctrl-C stops it. The studies are at\n{studies}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    server = _start(store, port)
    try:
        if (sys.stdout.isatty() or "BROWSER" in os.environ) and _comes_up(server, address):
            webbrowser.open(studies)
        if server.wait():
            raise WordprobeError("MLflow's server has stopped, for the reason above.")
    finally:
        server.terminate()
        server.wait()


def _start(store: Store, port: int) -> "subprocess.Popen[bytes]":
    options = ["--host", HOST, "--port", str(port), "--workers", "1", "--app-name", "wordprobe"]
    # Any user of the machine can read a command line, and the store's address may hold a password.
    settings = {
        "MLFLOW_BACKEND_STORE_URI": store.uri,
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    with using_mlflow():
        variables = {"MLFLOW_LOGGING_LEVEL": "ERROR", **os.environ, **settings}
        return subprocess.Popen([sys.executable, "-c", DEAF_MLFLOW, "ui", *options], env=variables)


def _comes_up(server: "subprocess.Popen[bytes]", address: str) -> bool:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    while server.poll() is None:
        with suppress(OSError), direct.open(f"{address}/health", timeout=5):
            return True
        time.sleep(1)
    return False
