"""Prepared sentences and examples on disk, as Parquet."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from wordprobe.corpora.records import SPLITS, Example, Sentence, Span, Splits
from wordprobe.errors import WordprobeError
from wordprobe.storage import FORMAT, atomic, check_format

SPAN = pa.struct([("start", pa.int32()), ("end", pa.int32()), ("label", pa.string())])
SENTENCES = pa.schema([("words", pa.list_(pa.string()))])
EXAMPLES = pa.schema(
    [(name, pa.string()) for name in ("text", "pair", "label")] + [("spans", pa.list_(SPAN))]
)


def write_sentences(path: Path, sentences: Sequence[Sentence]) -> None:
    _write(path, sentences, SENTENCES)


def load_sentences(path: Path) -> Iterator[Sentence]:
    return (Sentence(tuple(row["words"])) for row in _rows(path))


def load_splits(folder: Path) -> Splits:
    return {split: list(load_sentences(folder / f"{split}.parquet")) for split in SPLITS}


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
