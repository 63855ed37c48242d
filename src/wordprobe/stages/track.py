"""Mirror the report and its lineage into MLflow. Nothing is computed."""

import os
from http import HTTPStatus

from wordprobe import layout
from wordprobe.errors import WordprobeError
from wordprobe.lineage.audit import edited_report
from wordprobe.lineage.ledger import Lineage
from wordprobe.lineage.project import Project, as_written
from wordprobe.lineage.runs import stage_runs, study_run
from wordprobe.lineage.store import Store
from wordprobe.lineage.tracking import mirror
from wordprobe.privacy import without_secrets
from wordprobe.progress import notice
from wordprobe.report.sheet import read_rows

KEPT = "The results and the report are kept"
BUSY = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


def run(project: Project) -> None:
    lineage, rows = Lineage.load(layout.LINEAGE), list(read_rows(layout.CELLS).values())
    if lineage.format == 1:
        raise WordprobeError("The report is from an earlier release. Run `dvc repro`.")
    for path, fault in edited_report(lineage).items():
        raise WordprobeError(f"{path} {fault}, so it is not sent to MLflow. Run `dvc repro`.")
    stages, study = stage_runs(lineage, rows), study_run(lineage, rows, os.getenv("DVC_EXP_NAME"))
    store = Store(project.finder.home, as_written(lineage.experiment))
    try:
        added = mirror(store, stages, study)
    except Exception as error:  # MLflow passes on whatever its transport raises
        if not store.remote:
            raise WordprobeError(
                f"mlflow.db did not take the runs: {error}\n{KEPT}. After an upgrade of MLflow, "
                "run `mlflow db upgrade sqlite:///mlflow.db`. If the file is damaged, delete it, "
                "and `dvc repro` rebuilds it."
            ) from error
        notice(_why_not(store, error))
    else:
        notice(f"MLflow: {added} runs added.")


def _why_not(store: Store, error: Exception) -> str:
    """A refusal needs the user to act. An outage passes."""
    from requests import RequestException

    server = f"MLflow at {without_secrets(store.uri)}"
    cause = getattr(error, "error_code", type(error).__name__)
    missing: BaseException | None = error
    while missing and not isinstance(missing, ImportError):
        missing = missing.__cause__ or missing.__context__
    if isinstance(missing, ImportError):
        return (
            f"{server} needs a library that is missing here ({missing.name or missing}). {KEPT}. "
            "Install it, and run `dvc repro`."
        )
    if not hasattr(error, "get_http_status_code") and not isinstance(
        error, RequestException | ConnectionError | TimeoutError
    ):
        said = without_secrets(str(error))
        return f"{server} did not take the runs ({cause}: {said}). {KEPT}."
    status = error.get_http_status_code() if hasattr(error, "get_http_status_code") else None
    if status not in range(400, 500) or status in BUSY:
        return f"{server} is not answering ({cause}). {KEPT}, and the next `dvc repro` catches up."
    return (
        f"{server} refused the runs ({cause}), and will do so again. {KEPT}. Check the address "
        "and your login (MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD). If the "
        f"experiments '{store.experiment} …' are someone else's, or not a name that the server "
        "allows, set `tracking.experiment` in params.yaml. Then run `dvc repro`."
    )
