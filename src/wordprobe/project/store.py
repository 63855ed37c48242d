"""Which MLflow store a project uses, and how to link to a run in it."""

import json
import os
import re
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from filelock import FileLock

from wordprobe import layout
from wordprobe.environment import default_variables, only_errors_from
from wordprobe.privacy import without_secrets
from wordprobe.storage import digest, file_hash, write_text

LOCAL_UI = "http://127.0.0.1:5000"
# The ids in a new store, after MLflow's own `Default`.
USUAL_IDS = ("1", "2")
# Without this, MLflow's interface opens on its page for traces.
SHOW_RUNS = "workflowType=machine_learning"
MLFLOW_DEFAULTS = {
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # MLflow's own patience with a server that is down runs to minutes.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
}


@dataclass(frozen=True)
class Store:
    """`MLFLOW_TRACKING_URI`, or else SQLite in `home`, which outlives an experiment's copy."""

    home: Path
    experiment: str

    @property
    def remote(self) -> str | None:
        return os.environ.get("MLFLOW_TRACKING_URI") or None

    @property
    def uri(self) -> str:
        return self.remote or _sqlite_uri(self._database)

    @property
    def is_server(self) -> bool:
        return self.uri.startswith(("http://", "https://"))

    @property
    def _is_database(self) -> bool:
        """Any other store, such as a server, keeps the artifacts itself."""
        return self.uri.startswith(("sqlite", "postgresql", "mysql", "mssql"))

    @property
    def lock_file(self) -> Path:
        return self.home / layout.SCRATCH / "mlflow.lock"

    @property
    def _names(self) -> tuple[str, str]:
        return f"{self.experiment} studies", f"{self.experiment} stages"

    @property
    def _database(self) -> Path:
        return self.home / "mlflow.db"

    @property
    def _artifacts(self) -> Path:
        return self.home / "mlartifacts"

    @property
    def _memory(self) -> Path:
        return self.lock_file.with_suffix(".json")

    @contextmanager
    def open(self) -> Iterator[Any]:
        """A client. Hold `lock_file`, since parallel experiments race to create the store."""
        with using_mlflow():
            if not self.remote:
                if not self._database.exists():
                    self._create()
                self._follow_move()
            yield _client(self.uri)

    def experiments(self, client: Any) -> list[str]:
        """The ids of the studies and of the stages, which are made in that order if need be."""
        return [self._experiment(client, name) for name in self._names]

    def is_in_other_project(self, artifact_uri: str) -> bool:
        """Whether a run's artifacts lie in the folder of another project that uses this store."""
        is_ours = artifact_uri.startswith(f"{self._artifacts.as_uri()}/")
        is_a_projects = re.fullmatch(rf"file:.*/{self._artifacts.name}/\w+/artifacts", artifact_uri)
        return bool(self.remote and self._is_database and is_a_projects and not is_ours)

    def keep_artifacts_here(self, run_id: str) -> None:
        """A run gets its experiment's folder, which is that of whoever used a shared store first.

        MLflow has no call to give it another.
        """
        import sqlalchemy

        engine = sqlalchemy.create_engine(self.uri, poolclass=sqlalchemy.NullPool)
        update = sqlalchemy.text("UPDATE runs SET artifact_uri = :uri WHERE run_uuid = :run")
        with engine.begin() as database:
            uri = f"{self._artifacts.as_uri()}/{run_id}/artifacts"
            database.execute(update, {"uri": uri, "run": run_id})

    def remember(self, mirrored: object, ids: list[str]) -> None:
        if not self.remote:
            memory = {"mirrored": self._state(mirrored), "ids": {self._version(): ids}}
            write_text(self._memory, json.dumps(memory))

    def is_unchanged_since(self, mirrored: object) -> bool:
        """Whether the local store is just as it was when `mirrored` was last remembered."""
        return not self.remote and self._recall("mirrored") == self._state(mirrored)

    def pages(self, local_ui: str = LOCAL_UI) -> list[str]:
        """The addresses of the list of studies, and of the list of stages."""
        ids = list(USUAL_IDS)
        with suppress(Exception):  # a store that is down or damaged is no reason to lose a report
            if self.remote:
                with self.open() as client:
                    ids = self.experiments(client)
            elif self._database.exists():
                ids = self._local_ids()
        address = without_secrets(self.uri).rstrip("/") if self.is_server else local_ui
        return [f"{address}/#/experiments/{number}/runs?{SHOW_RUNS}" for number in ids]

    def _local_ids(self) -> list[str]:
        """As they were remembered, if that still holds, since importing MLflow takes seconds."""
        if ids := (self._recall("ids") or {}).get(self._version()):
            return ids
        with FileLock(self.lock_file), self.open() as client:
            return self.experiments(client)

    def _recall(self, key: str) -> Any:
        return json.loads(self._memory.read_bytes())[key] if self._memory.exists() else None

    def _version(self) -> str:
        return digest([self.experiment, self._database.exists() and file_hash(self._database)])

    def _state(self, mirrored: object) -> str:
        artifacts = sorted(map(str, self._artifacts.rglob("*")))
        return digest([mirrored, self.uri, self._version(), artifacts])

    def _experiment(self, client: Any, name: str) -> str:
        found = client.get_experiment_by_name(name)
        if found is None:
            location = self._artifacts.as_uri() if self._is_database else None
            return str(client.create_experiment(name, location))
        if found.lifecycle_stage != "active":
            client.restore_experiment(found.experiment_id)
        return str(found.experiment_id)

    def _create(self) -> None:
        """Build the store aside and rename it, so that a kill leaves no half-made schema."""
        parent = self.lock_file.parent
        with tempfile.TemporaryDirectory(dir=parent, ignore_cleanup_errors=True) as scratch:
            built, copy = Path(scratch, "built.db"), Path(scratch, "copy.db")
            _client(_sqlite_uri(built)).search_experiments()
            shutil.copyfile(built, copy)  # MLflow keeps it open, and Windows renames no open file
            copy.replace(self._database)

    def _follow_move(self) -> None:
        """Mend the artifacts' paths, which MLflow keeps absolute and has no call to change."""
        here = self._artifacts.as_uri()
        moved = "SELECT experiment_id FROM experiments WHERE artifact_location LIKE ?"
        moved += " AND artifact_location != ?"
        with closing(sqlite3.connect(self._database)) as db, db:
            ours = f"file:%/{self._artifacts.name}"
            for (experiment,) in db.execute(moved, [ours, here]).fetchall():
                db.execute(
                    "UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?",
                    [here, experiment],
                )
                db.execute(
                    "UPDATE runs SET artifact_uri = ? || '/' || run_uuid || '/artifacts'"
                    " WHERE experiment_id = ?",
                    [here, experiment],
                )


def run_filter(fingerprint: str, content: str | None) -> str:
    """A search for one run. Ids of runs are local, so committed files cannot link by them."""
    by_fingerprint = f"tags.fingerprint = '{fingerprint}'"
    return f"{by_fingerprint} and tags.content = '{content}'" if content else by_fingerprint


def link(stages_page: str, fingerprint: str, content: str | None) -> str:
    return f"{stages_page}&searchFilter={quote(run_filter(fingerprint, content))}"


@contextmanager
def using_mlflow() -> Iterator[None]:
    """Import and call MLflow with our defaults for what the user has not set."""
    no_telemetry = {} if "DO_NOT_TRACK" in os.environ else {"MLFLOW_DISABLE_TELEMETRY": "true"}
    with default_variables(MLFLOW_DEFAULTS | no_telemetry):
        import mlflow  # which reads some of them now

        with only_errors_from(mlflow.__name__):
            yield


def _sqlite_uri(path: Path) -> str:
    return f"sqlite:///{path.as_posix()}"


def _client(uri: str) -> Any:
    from mlflow import MlflowClient

    return MlflowClient(uri)
