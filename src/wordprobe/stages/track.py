"""Mirror the report and its lineage into MLflow. Nothing is computed."""

import os

from wordprobe import layout
from wordprobe.corpora.sources import without_secrets
from wordprobe.errors import WordprobeError
from wordprobe.lineage.record import Lineage
from wordprobe.lineage.runs import stage_runs, study_run
from wordprobe.lineage.store import Store
from wordprobe.lineage.tracking import mirror
from wordprobe.progress import notice
from wordprobe.report.sheet import read_rows
from wordprobe.stages.context import Context


def run(context: Context) -> None:
    lineage, rows = Lineage.load(layout.LINEAGE), list(read_rows(layout.CELLS).values())
    stages, study = stage_runs(lineage, rows), study_run(lineage, rows, os.getenv("DVC_EXP_NAME"))
    store = Store(context.library.home)
    try:
        added = mirror(store, stages, study)
    except Exception as error:  # MLflow passes on whatever its transport raises
        if not store.remote:
            raise WordprobeError(
                f"mlflow.db did not take the runs: {error}\nThe results and the report are kept. "
                "After an upgrade of MLflow, run `mlflow db upgrade sqlite:///mlflow.db`. If the "
                "file is damaged, delete it, and `dvc repro` rebuilds it."
            ) from error
        notice(
            f"MLflow at {without_secrets(store.uri)} did not take the runs "
            f"({getattr(error, 'error_code', type(error).__name__)}). The results and the report "
            "are kept, and the next `dvc repro` catches up."
        )
    else:
        notice(f"MLflow: {added} runs added. See metrics/report.html, or run `wordprobe ui`.")
