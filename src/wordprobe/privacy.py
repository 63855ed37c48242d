"""What may leave the machine in a lineage, a report, MLflow or a record.

That is no secret of a URL, and no absolute path, which often holds its user's name.
"""

import re
from collections.abc import Callable, Iterator
from pathlib import PureWindowsPath
from typing import Any

from wordprobe.storage import digest

URL = re.compile(r"(\w+://)(?:[^/\s]*@)?([^\s?]*)(?:\?\S*)?")
ROOT = r"(?:file://|/|[A-Za-z]:[\\/]|\\\\|~[\w.-]+/)"  # `~/` names no one
PATH_IN_TEXT = re.compile(rf"(?<![^\s'\"`=(\[{{,#]){ROOT}[^\s'\"`,)\]}}]*[\\/][^\s'\"`,)\]}}]+")


def without_secrets(text: str) -> str:
    """Cut the credentials and the query, which may hold a token, from every URL in `text`."""
    return URL.sub(r"\1\2", text)


def public_text(text: str) -> str:
    """A value that is a path or a URL, or any text with some among its words."""
    if re.match(ROOT, text):
        return _portable(text)
    if URL.match(text):  # its query may hold spaces
        text = text.partition("?")[0]
    return PATH_IN_TEXT.sub(lambda path: _portable(path[0]), without_secrets(text))


def public(value: Any) -> Any:
    return with_texts(value, public_text)


def with_texts(value: Any, change: Callable[[str], str], keys: bool = True) -> Any:
    """Return a copy of what JSON can hold, with each string changed, and with `keys` those too."""
    if isinstance(value, dict):
        return {
            with_texts(key, change) if keys else key: with_texts(item, change, keys)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [with_texts(item, change, keys) for item in value]
    return change(value) if isinstance(value, str) else value


def _portable(path: str) -> str:
    """`local/<hash of its folder>/<name>`. The hash keeps like-named files apart."""
    parsed = PureWindowsPath(path)  # which takes either separator, on any system
    return f"local/{digest(parsed.parent.as_posix())[:8]}/{parsed.name}"


def texts_in(value: Any) -> Iterator[str]:
    """The strings among the values of what JSON can hold."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_in(item)
    elif isinstance(value, str):
        yield value
