"""Copy the model into the project, and record which one it is."""

from wordprobe import layout
from wordprobe.encoder.snapshot import Snapshot
from wordprobe.stages.context import Context
from wordprobe.stages.models import find_checkpoint
from wordprobe.storage import file_hash


def run(context: Context) -> None:
    model = context.params.model
    checkpoint = find_checkpoint(model, context.library)
    checkpoint.tokenizer()  # an unsupported model is refused here, before any long work
    checkpoint.model()
    checkpoint.copy_to(layout.model("base"))
    Snapshot(
        name=model.name,
        revision=checkpoint.revision,
        sha256={path.name: file_hash(path) for path in checkpoint.files()},
    ).save(layout.result("snapshot"))
