"""Which MLflow store a project uses, and how to link to a run in it."""

import os
import sqlite3
import tempfile
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from wordprobe import layout
from wordprobe.corpora.sources import without_secrets
from wordprobe.storage import digest, file_hash

STUDIES, STAGES = "wordprobe studies", "wordprobe stages"
LOCAL_UI = "http://127.0.0.1:5000"
# In a new store, after MLflow's own `Default` and then STUDIES.
USUAL_STAGES_ID = "2"


@dataclass(frozen=True)
class Store:
    """`MLFLOW_TRACKING_URI`, or else SQLite in `home`, which outlives an experiment's copy."""

    home: Path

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
    def lock_file(self) -> Path:
        return self.home / layout.SCRATCH / "mlflow.lock"

    @property
    def _database(self) -> Path:
        return self.home / "mlflow.db"

    @property
    def _artifacts(self) -> Path:
        return self.home / "mlartifacts"

    @property
    def _memory(self) -> Path:
        return self.lock_file.with_suffix(".state")

    def open(self) -> Any:
        """A client. Hold `lock_file`, since parallel experiments race to create the store."""
        if not self.remote:
            if not self._database.exists():
                self._create()
            self._follow_move()
        return _client(self.uri)

    def experiments(self, client: Any) -> tuple[str, str]:
        """The ids of STUDIES and STAGES, which are made in that order if need be."""
        return self._experiment(client, STUDIES), self._experiment(client, STAGES)

    def remember(self, mirrored: object) -> None:
        self._memory.write_text(self._state(mirrored))

    def is_unchanged_since(self, mirrored: object) -> bool:
        """Whether the local store is just as it was when `mirrored` was last remembered."""
        known = not self.remote and self._memory.exists()
        return known and self._memory.read_text() == self._state(mirrored)

    def search_url(self) -> str:
        """With `link`, the address of a run. Ids of runs are local, so links go by fingerprint."""
        experiment = USUAL_STAGES_ID
        with suppress(Exception):  # a store that is down or absent is no reason to lose a report
            if self.remote:
                _, experiment = self.experiments(_client(self.remote))
            else:  # importing MLflow would cost seconds
                with closing(sqlite3.connect(f"{self._database.as_uri()}?mode=ro", uri=True)) as db:
                    query = "SELECT experiment_id FROM experiments WHERE name = ?"
                    (experiment,) = db.execute(query, [STAGES]).fetchone()
        address = without_secrets(self.uri).rstrip("/") if self.is_server else LOCAL_UI
        return f"{address}/#/experiments/{experiment}/runs?searchFilter="

    def _state(self, mirrored: object) -> str:
        database = self._database.exists() and file_hash(self._database)
        return digest([mirrored, self.uri, database, sorted(map(str, self._artifacts.rglob("*")))])

    def _experiment(self, client: Any, name: str) -> str:
        found = client.get_experiment_by_name(name)
        if found is None:
            location = None if self.is_server else self._artifacts.as_uri()
            return str(client.create_experiment(name, location))
        if found.lifecycle_stage != "active":
            client.restore_experiment(found.experiment_id)
        return str(found.experiment_id)

    def _create(self) -> None:
        """Built aside and renamed, so that a kill leaves no half-made schema."""
        with tempfile.TemporaryDirectory(dir=self.lock_file.parent) as scratch:
            partial = Path(scratch, "mlflow.db")
            _client(_sqlite_uri(partial)).search_experiments()
            partial.replace(self._database)

    def _follow_move(self) -> None:
        """MLflow keeps absolute artifact paths, and has no call to change them."""
        here = self._artifacts.as_uri()
        with closing(sqlite3.connect(self._database)) as db, db:
            ours = "SELECT experiment_id FROM experiments WHERE name IN (?, ?)"
            ours += " AND artifact_location != ?"
            for (experiment,) in db.execute(ours, [STUDIES, STAGES, here]).fetchall():
                db.execute(
                    "UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?",
                    [here, experiment],
                )
                db.execute(
                    "UPDATE runs SET artifact_uri = ? || '/' || run_uuid || '/artifacts'"
                    " WHERE experiment_id = ?",
                    [here, experiment],
                )


def link(search_url: str, fingerprint: str) -> str:
    return search_url + quote(f"tags.fingerprint = '{fingerprint}'")


def _sqlite_uri(path: Path) -> str:
    return f"sqlite:///{path.as_posix()}"


def _client(uri: str) -> Any:
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "ERROR")
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    # MLflow's own patience with a server that is down runs to minutes.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "20")
    from mlflow import MlflowClient

    return MlflowClient(uri)
