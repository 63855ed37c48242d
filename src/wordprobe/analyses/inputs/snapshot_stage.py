"""Copy the model into the project, and record which one it is."""

from pathlib import Path

from wordprobe import layout
from wordprobe.context import Context
from wordprobe.models.checkpoints import find_model
from wordprobe.models.model import try_model
from wordprobe.models.settings import Loading, ModelKeys, Snapshot
from wordprobe.privacy import public, public_text


def run(context: Context, *, model: ModelKeys) -> None:
    loading = Loading(
        trust_remote_code=model.trust_remote_code,
        tokens=model.tokens,
        start_token=model.start_token,
    )
    copy_model(context, model, loading, layout.BASE_MODEL).save(layout.result("snapshot"))


def copy_model(context: Context, model: ModelKeys, loading: Loading, folder: Path) -> Snapshot:
    checkpoint = find_model(model, loading, context.home)
    try_model(checkpoint, load_large=True)  # so that a refusal comes before any long work
    checkpoint.copy_to(folder)
    return Snapshot(
        name=public_text(model.name),
        revision=checkpoint.revision,
        sha256=checkpoint.hashes,
        base_name=public(checkpoint.base_name),
        base_revision=checkpoint.base.revision if checkpoint.base else None,
    )
