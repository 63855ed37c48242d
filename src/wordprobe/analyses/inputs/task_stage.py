"""Prepare a task's examples."""

from wordprobe import layout
from wordprobe.context import Context
from wordprobe.corpora.prepared import write_examples
from wordprobe.corpora.settings import TaskData
from wordprobe.corpora.sources import SourceFinder
from wordprobe.corpora.tasks import prepare_task


def run(context: Context, task: str, *, seed: int, kind: str, data: TaskData) -> None:
    prepared = prepare_task(kind, data, seed, SourceFinder(context.home))
    write_examples(layout.task_examples(task, "train"), prepared.train)
    write_examples(layout.task_examples(task, "dev"), prepared.dev)
    prepared.summary.save(layout.result("task", task))
