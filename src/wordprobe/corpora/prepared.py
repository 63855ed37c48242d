"""A corpus as the measures take it, and prepared sentences and examples on disk, as Parquet."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from wordprobe import layout
from wordprobe.corpora.records import SPLITS, Example, Sentence, Span, Splits
from wordprobe.errors import WordprobeError
from wordprobe.storage import FORMAT, atomic, check_format

SPAN = pa.struct([("start", pa.int32()), ("end", pa.int32()), ("label", pa.string())])
WORDS = pa.schema([("words", pa.list_(pa.string()))])
SENTENCES = WORDS.append(pa.field("tags", pa.list_(pa.string())))  # which 0.2 did not keep
EXAMPLES = pa.schema(
    [(name, pa.string()) for name in ("text", "pair", "label")] + [("spans", pa.list_(SPAN))]
)


class Corpus:
    """Sentences to fit to (`train`), to choose on (`dev`) and to score on (`test`)."""

    def __init__(self, read: Callable[[str], Iterable[Sentence]]) -> None:
        self._read = read

    @classmethod
    def of(cls, **parts: Iterable[Sentence]) -> "Corpus":
        """From any of the splits, and `raw`."""
        return cls(lambda part: parts.get(part, ()))

    @classmethod
    def load(cls, root: Path, name: str) -> "Corpus":
        paths = {split: layout.probe_splits(name) / f"{split}.parquet" for split in SPLITS}
        paths["raw"] = layout.attention_sentences(name)
        return cls(lambda part: load_sentences(root / paths[part]))

    @cached_property
    def train(self) -> list[Sentence]:
        return list(self._read("train"))

    @cached_property
    def dev(self) -> list[Sentence]:
        return list(self._read("dev"))

    @cached_property
    def test(self) -> list[Sentence]:
        return list(self._read("test"))

    @property
    def splits(self) -> Splits:
        return {"train": self.train, "dev": self.dev, "test": self.test}

    def raw(self) -> Iterator[Sentence]:
        """All the text, whatever the budgets, for what needs no training."""
        return iter(self._read("raw"))


def write_sentences(path: Path, sentences: Sequence[Sentence], with_tags: bool = True) -> None:
    _write(path, sentences, SENTENCES if with_tags else WORDS)


def load_sentences(path: Path) -> Iterator[Sentence]:
    return (Sentence(tuple(row["words"]), tuple(row.get("tags", ()))) for row in _rows(path))


def write_examples(path: Path, examples: Sequence[Example]) -> None:
    _write(path, examples, EXAMPLES)


def load_examples(path: Path) -> Iterator[Example]:
    for row in _rows(path):
        spans = tuple(Span(**span) for span in row.pop("spans"))
        yield Example(**row, spans=spans)


def _write(path: Path, items: Sequence[object], schema: pa.Schema) -> None:
    columns = {name: [getattr(item, name) for item in items] for name in schema.names}
    table = pa.table(columns, schema.with_metadata({"format": str(FORMAT)}))
    with atomic(path) as partial:
        pq.write_table(table, partial)


def _rows(path: Path) -> Iterator[dict[str, Any]]:
    try:
        with pq.ParquetFile(path) as file:
            check_format(int(file.schema_arrow.metadata[b"format"]), path)
            for batch in file.iter_batches(1024):
                yield from batch.to_pylist()
    except (OSError, pa.ArrowInvalid) as error:
        raise WordprobeError(f"{path} is missing or damaged. Run `dvc repro`.") from error
