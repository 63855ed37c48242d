"""Tables that are not stored as text become lines of it, so that a row's number is its line."""

import io
import json
import zipfile
from collections.abc import Iterator
from typing import Any

from wordprobe.corpora.letters import is_script
from wordprobe.errors import WordprobeError
from wordprobe.progress import notice

ARROW_STARTS = PARQUET, ARROW_FILE, _ARROW_STREAM = b"PAR1", b"ARROW1", b"\xff\xff\xff\xff"
MINOR_SHEET = 0.1  # of the largest sheet's text; a sheet with less holds notes


def arrow_lines(data: bytes, name: str) -> Iterator[str]:
    """A Parquet or Arrow file as JSON Lines."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        if data.startswith(PARQUET):
            file = pq.ParquetFile(pa.BufferReader(data))
            schema, batches = file.schema_arrow, file.iter_batches(256)
        else:
            stream = pa.ipc.open_stream(data[8:] if data.startswith(ARROW_FILE) else data)
            schema, batches = stream.schema, stream
        described = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
        features = described.get("info", {}).get("features", {})
        for row in (_named(row, features) for batch in batches for row in batch.to_pylist()):
            yield json.dumps(row, ensure_ascii=False, default=lambda _: None)
    except (pa.ArrowException, OSError, ValueError, LookupError, TypeError) as error:
        raise WordprobeError(f"{name} is a damaged Parquet or Arrow file ({error}).") from None


def _named(value: Any, feature: Any) -> Any:
    """`value` with the names of its classes, which `datasets` stores as numbers. -1 is no class."""
    if isinstance(feature, list):  # an older way to describe a list
        return _named(value, feature[0])
    kind = feature.get("_type")
    if isinstance(value, list):
        return [_named(item, feature.get("feature", feature)) for item in value]
    if kind == "Sequence":  # of structs, which is stored as a struct of lists
        return _named(value, feature["feature"])
    if isinstance(value, dict) and not isinstance(kind, str):  # a row, or a struct
        return {name: _named(item, feature.get(name, {})) for name, item in value.items()}
    if isinstance(value, int) and kind in ("ClassLabel", None) and "names" in feature:
        return feature["names"][value] if value >= 0 else None
    return value


def unpacked_size(data: bytes) -> int | None:
    """The bytes in a workbook's parts, or None if `data` is no workbook."""
    if not data.startswith(b"PK") or not zipfile.is_zipfile(io.BytesIO(data)):
        return None
    parts = {part.filename: part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()}
    return sum(parts.values()) if "xl/workbook.xml" in parts else None


def workbook_lines(data: bytes, name: str) -> list[str]:
    """The sheet that holds the text, as CSV."""
    import pandas

    try:
        sheets = pandas.read_excel(
            io.BytesIO(data), sheet_name=None, header=None, dtype=object, na_filter=False
        )
    except Exception as error:  # pandas, openpyxl and the XML parser share no base class
        raise WordprobeError(f"{name} is a damaged workbook ({error}).") from None
    texts = {
        title: sheet.map(str).replace(r"[\r\n]", " ", regex=True).to_csv(header=False, index=False)
        for title, sheet in sheets.items()
    }
    sizes = {title: sum(map(is_script, text)) for title, text in texts.items()}
    largest = max(sizes, key=sizes.__getitem__)
    if len(full := [t for t, size in sizes.items() if size > MINOR_SHEET * sizes[largest]]) > 1:
        raise WordprobeError(
            f"{name} has text in the sheets {' and '.join(map(str, full))}. Save the one to read "
            "as a file of its own."
        )
    if any(size for title, size in sizes.items() if title != largest):
        notice(f"Of {name}, only the sheet {largest} is read.")
    return texts[largest].replace("\r\n", "\n").split("\n")


def frame_lines(table: Any, name: str) -> list[str]:
    """A DataFrame as JSON Lines."""
    try:
        text = table.to_json(orient="records", lines=True, force_ascii=False, date_format="iso")
    except (ValueError, OverflowError) as error:
        raise WordprobeError(f"{name} cannot be read as a table ({error}).") from None
    return text.split("\n")
