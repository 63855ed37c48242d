"""Settings of the whole process that a call needs for a while, and then puts back."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager


@contextmanager
def default_variables(defaults: Mapping[str, str]) -> Iterator[None]:
    """Set those environment variables that the user has not set."""
    added = {name: value for name, value in defaults.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)


@contextmanager
def only_errors_from(library: str) -> Iterator[None]:
    """Quieten a library's logger. Import the library first, since that sets the logger's level."""
    logger = logging.getLogger(library)
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        if level != logging.ERROR:  # else another thread may have put it back meanwhile
            logger.setLevel(level)
