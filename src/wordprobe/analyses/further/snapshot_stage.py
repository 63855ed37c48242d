"""Copy a further model into the project, and record which one it is."""

from wordprobe import layout
from wordprobe.analyses.inputs.snapshot_stage import copy_model
from wordprobe.context import Context
from wordprobe.models.settings import Loading, pinned


def run(
    context: Context,
    model: str,
    *,
    name: str,
    revision: str | None,
    revisions: dict[str, str],
    loading: Loading,
) -> None:
    snapshot = copy_model(context, pinned(name, revision, revisions), loading, layout.model(model))
    snapshot.save(layout.result("further_snapshot", model))
