"""The jobs that fetch or keep what the measures read: models, corpora, tasks and dumps."""

from wordprobe import layout
from wordprobe.corpora.copies import seen_in
from wordprobe.corpora.prepared import load_examples, write_examples, write_sentences
from wordprobe.corpora.settings import CorpusKeys, TaskData
from wordprobe.corpora.splits import CorpusSummary, PreparedCorpus, prepare_corpus
from wordprobe.corpora.tasks import TaskOverlap, TaskSummary, prepare_task
from wordprobe.errors import WordprobeError
from wordprobe.jobs import Job, model_input
from wordprobe.keys import Features, entry_of
from wordprobe.models.checkpoints import Checkpoint, find_model
from wordprobe.models.settings import Snapshot, pinned
from wordprobe.models.start_token import keep_start
from wordprobe.privacy import public, public_text
from wordprobe.scores.words import Gold, require_trainable
from wordprobe.storage import digest, link_or_copy

TOKENIZER_OF = "tokenizer of "  # before a model's path, among a job's `contents`


def snapshot(job: Job, *, name: str, revision: str | None, revisions: dict[str, str]) -> Snapshot:
    """Copy a model into the project, and record which one it is."""
    from wordprobe.models.model import try_model

    if job.origin.is_found_snapshot:
        _require_parents_start_token(job)
        return describe_model(job, job.checkpoint, name)
    checkpoint = find_model(pinned(name, revision, revisions), job.checkpoint.loading, job.finder)
    try_model(checkpoint)  # so that a refusal comes before any long work
    checkpoint.copy_to(job.checkpoint.folder)
    if inherited := _parents_start_token(job):
        keep_start(job.checkpoint.folder, inherited)
    return describe_model(job, checkpoint, name, inherited)


def describe_model(
    job: Job, checkpoint: Checkpoint, name: str, inherited_start: str | None = None
) -> Snapshot:
    """Which model this is. The job's `contents` say the same for a copy and for its original."""
    path = model_input(job.origin.model).as_posix()
    job.contents[path] = digest([checkpoint.hashes, inherited_start])
    job.contents[TOKENIZER_OF + path] = digest([checkpoint.setup_hashes(), inherited_start])
    return Snapshot(
        name=public_text(name),
        revision=checkpoint.revision,
        sha256=checkpoint.hashes,
        base_name=public(checkpoint.base_name),
        base_revision=checkpoint.base.revision if checkpoint.base else None,
        code_revisions=checkpoint.code_revisions(),
        tokenizer_name=public(checkpoint.loading.tokenizer),
        tokenizer_revision=checkpoint.lender.revision if checkpoint.lender else None,
    )


def _parents_start_token(job: Job) -> str | None:
    """That token, if the model's own differs. It alone moves F1, as if training had."""
    from wordprobe.models.alignment import Aligner

    if job.start_parent is None or not (own := job.aligner()).start_with:
        return None
    parent = Aligner(find_model(*job.start_parent, job.finder, tokenizer_alone=True))
    return None if parent.start_with == own.start_with else parent.start_with


def _require_parents_start_token(job: Job) -> None:
    """A checkpoint that is not copied has no place to keep another token."""
    if job.start_parent and (token := _parents_start_token(job)):
        raise WordprobeError(
            f"further_models.{entry_of(job.origin.model)}: its checkpoints begin a text with "
            f"another token than the base model. Give it `start_with: '{token}'`."
        )


def corpus(job: Job, *, seed: int, keys: CorpusKeys) -> CorpusSummary:
    name, prepared = job.origin.corpus, prepare_corpus(keys, seed, job.finder)
    if keys.train:
        require_trainable(Gold(prepared.splits["train"]), f"corpus.{name}")  # before the long work
    write_sentences(job.root / layout.attention_sentences(name), prepared.raw, with_tags=False)
    for split, sentences in prepared.splits.items():
        write_sentences(job.root / layout.probe_splits(name) / f"{split}.parquet", sentences)
    return describe_corpus(job, prepared)


def describe_corpus(job: Job, prepared: PreparedCorpus) -> CorpusSummary:
    """What the corpus holds. The job's `contents` say so whether or not it is written to disk."""
    raw = [sentence.words for sentence in prepared.raw]
    splits = [[(s.words, s.tags) for s in part] for part in prepared.splits.values()]
    job.contents[layout.attention_sentences(job.origin.corpus).as_posix()] = digest(raw)
    job.contents[layout.probe_splits(job.origin.corpus).as_posix()] = digest(splits)
    return prepared.summary


def overlap(job: Job) -> TaskOverlap:
    """Which of the corpus's test sentences the task trains on."""
    examples = load_examples(job.root / layout.task_examples(job.origin.task, "train"))
    texts = (text for example in examples for text in (example.text, example.pair))
    return TaskOverlap(seen=seen_in(texts, [sentence.text for sentence in job.corpus.test]))


def task(job: Job, *, seed: int, kind: str, data: TaskData) -> TaskSummary:
    prepared = prepare_task(kind, data, seed, job.finder)
    write_examples(job.root / layout.task_examples(job.origin.task, "train"), prepared.train)
    write_examples(job.root / layout.task_examples(job.origin.task, "dev"), prepared.dev)
    return prepared.summary


def dump(job: Job, *, features: Features) -> None:
    from wordprobe.scores.vectors import write_dumps

    target = job.root / layout.features(job.origin.model, job.origin.corpus)
    link_or_copy(write_dumps(job, features), target)  # a kill must find it again
