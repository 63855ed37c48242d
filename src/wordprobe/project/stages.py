"""The jobs that fetch or keep what the measures read: models, corpora, tasks and dumps."""

from pathlib import Path

from wordprobe import layout
from wordprobe.corpora.prepared import write_examples, write_sentences
from wordprobe.corpora.settings import CorpusKeys, TaskData
from wordprobe.corpora.splits import CorpusSummary, PreparedCorpus, prepare_corpus
from wordprobe.corpora.tasks import TaskSummary, prepare_task
from wordprobe.jobs import Job
from wordprobe.keys import Features, Gaps, Probe
from wordprobe.models.checkpoints import find_model
from wordprobe.models.settings import Snapshot, pinned
from wordprobe.privacy import public, public_text
from wordprobe.scores.words import Gold, require_trainable
from wordprobe.storage import link_or_copy


def snapshot(job: Job, *, name: str, revision: str | None, revisions: dict[str, str]) -> Snapshot:
    """Copy a model into the project, and record which one it is."""
    from wordprobe.models.model import try_model

    checkpoint = find_model(pinned(name, revision, revisions), job.checkpoint.loading, job.finder)
    try_model(checkpoint, load_large=True)  # so that a refusal comes before any long work
    checkpoint.copy_to(job.checkpoint.folder)
    return Snapshot(
        name=public_text(name),
        revision=checkpoint.revision,
        sha256=checkpoint.hashes,
        base_name=public(checkpoint.base_name),
        base_revision=checkpoint.base.revision if checkpoint.base else None,
    )


def corpus(job: Job, *, seed: int, keys: CorpusKeys) -> CorpusSummary:
    name, prepared = job.origin.corpus, prepare_corpus(keys, seed, job.finder)
    require_trainable(Gold(prepared.splits["train"]), f"corpus.{name}")  # before the long work
    return keep_corpus(job.root, name, prepared)


def keep_corpus(root: Path, name: str, prepared: PreparedCorpus) -> CorpusSummary:
    write_sentences(root / layout.attention_sentences(name), prepared.raw, with_tags=False)
    for split, sentences in prepared.splits.items():
        write_sentences(root / layout.probe_splits(name) / f"{split}.parquet", sentences)
    return prepared.summary


def task(job: Job, *, seed: int, kind: str, data: TaskData) -> TaskSummary:
    prepared = prepare_task(kind, data, seed, job.finder)
    write_examples(job.root / layout.task_examples(job.origin.task, "train"), prepared.train)
    write_examples(job.root / layout.task_examples(job.origin.task, "dev"), prepared.dev)
    return prepared.summary


def dump(job: Job, *, features: Features) -> None:
    from wordprobe.scores.vectors import write_dumps

    target = job.root / layout.features(job.origin.model, job.origin.corpus)
    link_or_copy(write_dumps(job, features), target)  # a kill must find it again


def both_probes(job: Job, *, seed: int, features: Features, probe: Probe, gaps: Gaps) -> None:
    """The probes of tags and of gaps share one dump, which is not kept."""
    from wordprobe.measures.gaps import compute as probe_gaps
    from wordprobe.measures.tags import compute as probe_tags

    tags = probe_tags(job, seed=seed, features=features, probe=probe)
    tags.save(job.root / job.origin._replace(kind="probe").result)
    cuts = probe_gaps(job, gaps=gaps, features=features, c=probe.c, c_choices=probe.c_choices)
    cuts.save(job.root / job.origin._replace(kind="gaps").result)
