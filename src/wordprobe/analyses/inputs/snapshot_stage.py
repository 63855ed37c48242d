"""Copy the model into the project, and record which one it is."""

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
    checkpoint = find_model(model, loading, context.home)
    try_model(checkpoint, load_large=True)  # so that a refusal comes before any long work
    checkpoint.copy_to(layout.BASE_MODEL)
    Snapshot(
        name=model.name,
        revision=checkpoint.revision,
        sha256={name: file_hash(path) for name, path in checkpoint.named_files().items()},
        base_name=checkpoint.base_name,
        base_revision=checkpoint.base.revision if checkpoint.base else None,
    ).save(layout.result("snapshot"))
