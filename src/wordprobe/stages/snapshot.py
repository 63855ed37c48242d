"""Copy the model into the project, and record which one it is."""

from wordprobe import layout
from wordprobe.encoder.checkpoints import find_model
from wordprobe.encoder.snapshot import Snapshot
from wordprobe.stages.context import Context
from wordprobe.stages.models import open_checkpoint
from wordprobe.storage import file_hash


def run(context: Context) -> None:
    model = context.params.model
    local = context.library.local(model.name)
    name = str(local) if local.is_dir() else model.name
    folder = find_model(name, model.revisions.get(name), model.trust_remote_code)
    checkpoint = open_checkpoint(context, folder)
    checkpoint.tokenizer()  # an unsupported model is refused here, before any long work
    checkpoint.model()
    checkpoint.copy_to(layout.model("base"))
    Snapshot(
        name=model.name,
        revision=None if local.is_dir() else folder.name,
        sha256={path.name: file_hash(path) for path in checkpoint.files()},
    ).save(layout.result("snapshot"))
