"""Servers for tests. All listen on loopback."""

import os
import signal
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

import requests


def runs(root):
    """A client of a project's own MLflow store, and all its runs."""
    from mlflow import MlflowClient

    client = MlflowClient(f"sqlite:///{root}/mlflow.db")
    return client, client.search_runs([e.experiment_id for e in client.search_experiments()])


def linked_runs(client, link):
    page, query = link.split("/#/experiments/")[1].split("/runs?")
    return client.search_runs([page], parse_qs(query)["searchFilter"][0])


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)


@contextmanager
def background(command, cwd, env=None):
    process = subprocess.Popen(
        list(map(str, command)), cwd=cwd, env=os.environ | (env or {}), start_new_session=True
    )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def mlflow_server(command, cwd, port):
    def answers():
        assert process.poll() is None, "the server ended"
        time.sleep(0.5)
        with suppress(requests.RequestException):
            return requests.get(f"http://127.0.0.1:{port}/health", timeout=5).ok

    env = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with background([*command, "--port", port], cwd, env) as process:
        wait_for(answers)
        yield


@contextmanager
def file_server(files, failures=0, missing=404):
    """Serve `files` by name. The first `failures` answers break off halfway."""
    requested = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requested.append(self.path)
            body = files.get(self.path.split("?")[0].lstrip("/"))
            if body is None:
                return self.send_error(missing)
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[: len(body) // 2] if len(requested) <= failures else body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requested
        finally:
            server.shutdown()
