"""A task's sources, turned into its training and dev examples."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

from wordprobe.corpora.classes import OVERRIDE, reject_unlabelled, require_classes
from wordprobe.corpora.copies import seen_in
from wordprobe.corpora.formats.labels import plain_label
from wordprobe.corpora.formats.sentence_column import in_sentences
from wordprobe.corpora.formats.squad import read_squad
from wordprobe.corpora.formats.tables import read_table
from wordprobe.corpora.malformed import MalformedLine, Notes, malformed_error, sound_records
from wordprobe.corpora.reading import is_unchecked, read_documents, require_segmented
from wordprobe.corpora.records import Example, Sentence, Span, is_task_dev, pool_of, shuffled
from wordprobe.corpora.settings import TASK_KINDS, Source, TaskData
from wordprobe.corpora.sources import SourceFinder, describe
from wordprobe.corpora.text import Document
from wordprobe.errors import WordprobeError
from wordprobe.progress import counted
from wordprobe.storage import Stored, digest

CHANCE = 0.001  # that a label which both sources use has fallen into only one
RARE = 0.05  # of a source's labels; a few odd ones make no other scheme
SHOWN = 5


class TaskSummary(Stored):
    train: int
    dev: int
    notes: dict[str, int]
    texts: str = ""  # a hash of the training texts, in their order


class TaskOverlap(Stored):
    seen: list[bool]  # for each test sentence of a corpus, whether the task's training text has it


@dataclass(frozen=True)
class PreparedTask:
    train: list[Example]
    dev: list[Example]
    summary: TaskSummary


def prepare_task(kind: str, data: TaskData, seed: int, finder: SourceFinder) -> PreparedTask:
    notes = Notes()
    form = TASK_KINDS[kind]
    checked: dict[str, list[Example]] = defaultdict(list)  # by source

    def read(sources: Sequence[Source]) -> list[Example]:
        examples: list[Example] = []
        for source in sources:
            found = _read(form, finder.documents(source), source, data, notes)
            if not is_unchecked(source.format):
                checked[describe(source)] += found
            examples += (e for e in found if not source.shared or pool_of(e.text, seed) == "tuning")
        if data.deduplicate:
            examples = _distinct(examples, notes)
        longest = data.max_length or float("inf")
        fitting = [e for e in examples if data.min_length <= len(e.text) <= longest]
        notes["skipped: too short or too long"] += len(examples) - len(fitting)
        return shuffled(fitting, seed)

    train, dev = read(data.train), read(data.dev)
    if form == "table" and not any(is_unchecked(source.format) for source in data.sources):
        require_classes(sorted(train + dev, key=_place))
    _require_one_task(form, checked)
    if not data.dev:
        # By the first text, so that no premise, abstract or passage is on both sides.
        dev = [example for example in train if is_task_dev(example.text, seed)]
        train = [example for example in train if not is_task_dev(example.text, seed)]
    _require_learnable(form, data, train, dev, notes)
    dev = dev[: data.dev_examples]
    if form == "table":  # a typing slip would pass for a class
        sizes = Counter(example.label for example in train)
        notes["classes"] = len(sizes)
        notes["labels with only one training example"] = list(sizes.values()).count(1)
        if any(example.pair for example in train + dev):
            notes["examples that lack their pair"] = sum(not e.pair for e in train + dev)
    if form == "tags":  # rare tags are normal, and simply count as misses
        known = {span.label for example in train for span in example.spans}
        unseen = sum(span.label not in known for example in dev for span in example.spans)
        notes["dev spans of a type never seen in training"] = unseen
    notes["dev texts also in train"] = sum(seen_in((e.text for e in train), [e.text for e in dev]))
    texts = digest([example.text for example in train])
    summary = TaskSummary(train=len(train), dev=len(dev), notes=+notes, texts=texts)
    return PreparedTask(train, dev, summary)


def read_examples(kind: str, data: TaskData, finder: SourceFinder, notes: Notes) -> list[Example]:
    """All the examples of a task's one source, in their order, checked as for a fine-tuning."""
    (source,) = data.train
    examples = _read(TASK_KINDS[kind], finder.documents(source), source, data, notes)
    if kind == "classification" and not is_unchecked(source.format):
        require_classes(examples)
    return examples


def _read(
    form: str, documents: list[Document], source: Source, data: TaskData, notes: Notes
) -> list[Example]:
    if form in ("tags", "words"):
        return _from_sentences(form, documents, source, data, notes)
    records: list[Example | MalformedLine] = []
    for document in documents:
        notes["lines left out by skip_lines"] += len(document.skipped)
        records += document.checked(_records(form, document, source, notes))
    if source.label is None and not is_unchecked(source.format):
        records = reject_unlabelled(records)
    return sound_records(records, source.skip_malformed, notes)


def _records(
    form: str, document: Document, source: Source, notes: Notes
) -> Iterable[Example | MalformedLine]:
    if source.separator:
        raise WordprobeError(f"{document.name}: this task reads no words. Leave `separator` out.")
    if form == "squad":
        return read_squad(document, notes)
    if source.label is None:
        return read_table(document, notes)
    if source.columns.label:
        raise WordprobeError(f"{document.name}: give `label` or `columns.label`, and not both.")
    label, (texts, malformed) = (
        plain_label(source.label),
        in_sentences(document, notes, as_text=True),
    )
    examples = (
        Example(text.strip(), label=label, file=document.name, line=line)
        for line, text in texts.numbered()
    )
    return [*malformed, *examples]


def _from_sentences(
    form: str, documents: list[Document], source: Source, data: TaskData, notes: Notes
) -> list[Example]:
    name = describe(source)
    labels = "words" if form == "words" else data.labels
    needs_words = form == "tags" and labels in ("words", "pos")
    sentences = read_documents(documents, source.format, notes, source.skip_malformed, needs_words)
    if labels == "words" and form == "tags":
        require_segmented(sentences, name)
    examples = [
        Example(s.text, spans=_spans(s, labels, data), file=name, line=s.line) for s in sentences
    ]
    if not any(example.spans for example in examples):
        raise WordprobeError(
            f"{name} holds no {labels}. Set the task's `labels` to what it has. Entity tags must "
            "be names such as B-PER, and not numbers or bare types."
        )
    return examples


def _spans(sentence: Sentence, labels: str, data: TaskData) -> tuple[Span, ...]:
    if labels == "words":
        return tuple(span._replace(label="word") for span in sentence.word_spans())
    if labels == "pos":
        return tuple(sentence.word_spans()) if any(sentence.tags) else ()
    if labels == "chunks":
        return sentence.phrases
    if sentence.entities is not None:
        return sentence.entities
    return _entities(sentence, {tag.casefold() for tag in data.entity_tags}, data.join_names)


def _entities(sentence: Sentence, tags: set[str], join_names: bool) -> tuple[Span, ...]:
    """Entities from parts of speech, as People's Daily marks them. The outermost name wins."""
    spans = [
        s._replace(label=s.label.casefold()) for s in (*sentence.phrases, *sentence.word_spans())
    ]
    entities: list[Span] = []
    family_name_end = -1
    for span in sorted((s for s in spans if s.label in tags), key=lambda s: (s.start, -s.end)):
        if entities and span.start < entities[-1].end:
            continue
        if span.label == "nr" and span.start == family_name_end:
            entities[-1] = entities[-1]._replace(end=span.end)
        else:
            entities.append(span)
            if join_names and span.label == "nr" and span.end - span.start <= 2:
                family_name_end = span.end
    return tuple(entities)


def _distinct(examples: list[Example], notes: Notes) -> list[Example]:
    labels = defaultdict(set)
    for example in examples:
        labels[example.text, example.pair, example.spans].add(example.label)
    distinct = list(dict.fromkeys(examples))
    notes["skipped: repeated"] += len(examples) - len(distinct)
    notes["skipped: one text, several labels"] += sum(len(found) > 1 for found in labels.values())
    return [e for e in distinct if len(labels[e.text, e.pair, e.spans]) == 1]


def _require_one_task(form: str, by_source: dict[str, list[Example]]) -> None:
    sources = by_source.items()
    if form == "table":
        require_pairs_in_all_or_none(by_source)
        require_one_scheme({name: Counter(e.label for e in found) for name, found in sources})
    if form == "tags":
        require_one_scheme(
            {name: Counter(s.label for e in found for s in e.spans) for name, found in sources}
        )


def _require_learnable(
    form: str, data: TaskData, train: list[Example], dev: list[Example], notes: Notes
) -> None:
    name = describe(data.train[0])
    labels = {example.label for example in train}
    if form == "table" and len(train) > 1 and len(labels) == 1:
        raise WordprobeError(
            f"{name} has only one class: all {len(train):,} training examples are labelled "
            f"'{train[0].label}'. Add another class, or name the label's column with `columns`."
        )
    if not train or not dev or (form == "table" and len(train) == 1):
        raise WordprobeError(
            f"{name} is too small to fit: {len(train):,} training examples, and {len(dev):,} for "
            f"dev{counted(+notes)}. Give more, or widen the task's length limits."
        )
    if form == "tags" and data.labels == "pos":
        tags = {span.label for example in train for span in example.spans}
        if len(tags) == 1:
            raise WordprobeError(
                f"{name} has only one part of speech, '{tags.pop()}'. Give a tagged corpus, or "
                "set the task's `labels` to words."
            )
    unseen = [
        MalformedLine(e.file, e.line, f"the dev label '{e.label}' is never seen in training.")
        for e in sorted(dev, key=_place)
        if e.label not in labels
    ]
    if unseen:
        raise malformed_error(unseen, "Mend the labels, or add training examples.")


def _place(example: Example) -> tuple[str, int]:
    return example.file, example.line or 0


def require_one_scheme(labels: Mapping[str, Counter[str]]) -> None:
    """Refuse two sources that each lean on labels of their own. One may hold a single class."""
    several = [name for name, counts in labels.items() if len(counts) > 1]
    for one, other in combinations(several, 2):
        ones, others = _own(labels[one], labels[other]), _own(labels[other], labels[one])
        if ones and others:
            raise WordprobeError(
                f"These sources are labelled differently: only {one} has {ones}, and only "
                f"{other} has {others}. Spell all the labels one way. If these are different "
                f"classes, {OVERRIDE}."
            )


def require_pairs_in_all_or_none(examples: Mapping[str, Sequence[Example]]) -> None:
    has_pairs = {any(e.pair for e in found): name for name, found in examples.items() if found}
    if len(has_pairs) > 1:
        raise WordprobeError(
            f"{has_pairs[True]} has pairs of texts, but {has_pairs[False]} has single ones. Name "
            f"its second text as the pair in `columns`. If they belong together, {OVERRIDE}."
        )


def _own(counts: Counter[str], other: Counter[str]) -> str:
    """The commonest labels that `other` lacks, unless they are rare or chance explains them."""
    share = counts.total() / (counts.total() + other.total())
    own = Counter(
        {label: n for label, n in counts.items() if not other[label] and share**n < CHANCE}
    )
    if own.total() < RARE * counts.total():
        return ""
    return ", ".join(f"'{label}'" for label, _ in own.most_common(SHOWN))
