"""Copy the model into the project, and record which one it is."""

from wordprobe import layout
from wordprobe.context import Context
from wordprobe.encoder.checkpoints import find_checkpoint
from wordprobe.encoder.settings import Loading, Model
from wordprobe.encoder.snapshot import Snapshot
from wordprobe.storage import file_hash


def run(context: Context, *, model: Model) -> None:
    loading = Loading(trust_remote_code=model.trust_remote_code)
    checkpoint = find_checkpoint(model.name, model.revisions.get(model.name), loading, context.home)
    checkpoint.tokenizer()  # an unsupported model is refused here, before any long work
    checkpoint.model()
    checkpoint.copy_to(layout.BASE_MODEL)
    Snapshot(
        name=model.name,
        revision=checkpoint.revision,
        sha256={path.name: file_hash(path) for path in checkpoint.files()},
    ).save(layout.result("snapshot"))
