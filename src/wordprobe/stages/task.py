"""Prepare a task's examples."""

from wordprobe import layout
from wordprobe.corpora.prepared import write_examples
from wordprobe.corpora.tasks import prepare_task
from wordprobe.stages.context import Context


def run(context: Context, task: str) -> None:
    settings = context.params.task[task]
    prepared = prepare_task(settings.kind, settings.data, context.params.seed, context.library)
    write_examples(layout.task_examples(task, "train"), prepared.train)
    write_examples(layout.task_examples(task, "dev"), prepared.dev)
    prepared.summary.save(layout.result("task", task))
