"""Copy the model into the project, and record which one it is."""

from pathlib import Path

from wordprobe import layout
from wordprobe.context import Context
from wordprobe.encoder.checkpoints import find_model
from wordprobe.encoder.preflight import try_model
from wordprobe.encoder.settings import Loading, Model
from wordprobe.encoder.snapshot import Snapshot
from wordprobe.storage import file_hash


def run(context: Context, *, model: Model) -> None:
    loading = Loading(
        trust_remote_code=model.trust_remote_code,
        tokens=model.tokens,
        start_token=model.start_token,
    )
    copy_model(context, model, loading, layout.BASE_MODEL).save(layout.result("snapshot"))


def copy_model(context: Context, model: Model, loading: Loading, folder: Path) -> Snapshot:
    checkpoint = find_model(model, loading, context.home)
    try_model(checkpoint, load_large=True)  # so that a refusal comes before any long work
    checkpoint.copy_to(folder)
    return Snapshot(
        name=model.name,
        revision=checkpoint.revision,
        sha256={name: file_hash(path) for name, path in checkpoint.named_files().items()},
        base_name=checkpoint.base_name,
        base_revision=checkpoint.base.revision if checkpoint.base else None,
    )
