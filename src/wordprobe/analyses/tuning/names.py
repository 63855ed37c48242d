"""What people call a task."""

from wordprobe.config import Params

TAGGING = {
    "pos": "part-of-speech tagging",
    "entities": "entity tagging",
    "chunks": "chunking",
    "words": "word segmentation",
}
OTHER_KINDS = {"qa": "question answering", "pretraining": "more pretraining"}


def task_name(params: Params, name: str) -> str:
    task = params.task[name]
    if task.kind == "classification":
        return f"{name} classification"
    plain = TAGGING[task.data.labels] if task.kind == "tagging" else OTHER_KINDS[task.kind]
    return plain if plain == name else f"{plain} ({name})"


def tuned_name(params: Params, name: str) -> str:
    return f"tuned on {task_name(params, name)}"
