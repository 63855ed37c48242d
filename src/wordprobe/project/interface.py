"""MLflow's own server, opening on runs. Only a browser's storage can tell it not to show traces."""

from pathlib import Path

from mlflow.server import app as pages
from mlflow.server.fastapi_app import app

__all__ = ["app"]
SHOW_RUNS = """<script>localStorage["mlflow.workflowType_v1"] = '"machine_learning"'</script>"""
INDEX = Path(str(pages.static_folder), "index.html").read_text("utf-8")
pages.view_functions["serve"] = lambda: INDEX.replace("<head>", f"<head>{SHOW_RUNS}", 1)
