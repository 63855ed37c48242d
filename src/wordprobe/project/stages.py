"""The jobs that fetch or keep what the measures read: models, corpora, tasks and dumps."""

from wordprobe import layout
from wordprobe.corpora.prepared import write_examples, write_sentences
from wordprobe.corpora.settings import CorpusKeys, TaskData
from wordprobe.corpora.splits import CorpusSummary, prepare_corpus
from wordprobe.corpora.tasks import TaskSummary, prepare_task
from wordprobe.jobs import Job
from wordprobe.keys import Features, Gaps, Probe
from wordprobe.models.checkpoints import find_model
from wordprobe.models.settings import Snapshot, pinned
from wordprobe.models.start_token import keep_start
from wordprobe.privacy import public, public_text
from wordprobe.scores.words import Gold, require_trainable
from wordprobe.storage import link_or_copy


def snapshot(job: Job, *, name: str, revision: str | None, revisions: dict[str, str]) -> Snapshot:
    """Copy a model into the project, and record which one it is."""
    from wordprobe.models.model import try_model

    checkpoint = find_model(pinned(name, revision, revisions), job.checkpoint.loading, job.finder)
    try_model(checkpoint, load_large=True)  # so that a refusal comes before any long work
    checkpoint.copy_to(job.checkpoint.folder)
    _inherit_start_token(job)
    return Snapshot(
        name=public_text(name),
        revision=checkpoint.revision,
        sha256=checkpoint.hashes,
        base_name=public(checkpoint.base_name),
        base_revision=checkpoint.base.revision if checkpoint.base else None,
        code_revisions=checkpoint.code_revisions(),
    )


def _inherit_start_token(job: Job) -> None:
    """Another start token alone moves a probe's F1, which would pass for the effect of training."""
    from wordprobe.models.alignment import Aligner

    if job.start_parent is None or not (own := job.aligner()).start_with:
        return
    parent = Aligner(find_model(*job.start_parent, job.finder, tokenizer_alone=True))
    if parent.start_with and parent.start_with != own.start_with:
        keep_start(job.checkpoint.folder, parent.start_with)


def corpus(job: Job, *, seed: int, keys: CorpusKeys) -> CorpusSummary:
    name, prepared = job.origin.corpus, prepare_corpus(keys, seed, job.finder)
    require_trainable(Gold(prepared.splits["train"]), f"corpus.{name}")  # before the long work
    write_sentences(job.root / layout.attention_sentences(name), prepared.raw, with_tags=False)
    for split, sentences in prepared.splits.items():
        write_sentences(job.root / layout.probe_splits(name) / f"{split}.parquet", sentences)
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
