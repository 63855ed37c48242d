"""The one exception that a user is meant to see."""

from collections.abc import Iterator
from contextlib import contextmanager

# A GPU's words, and the CPU allocator's on Unix and on Windows. Only CUDA has its own exception.
OUT_OF_MEMORY = ("out of memory", "can't allocate memory", "not enough memory", "bad_alloc")


class WordprobeError(Exception):
    """A mistake in the input. The message names the file, line or key, and the remedy."""


def line_error(file: str, line: int, problem: str) -> WordprobeError:
    return WordprobeError(f"{file}, line {line}: {problem}")


def is_out_of_memory(error: Exception) -> bool:
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        return True
    return isinstance(error, RuntimeError) and any(words in str(error) for words in OUT_OF_MEMORY)


@contextmanager
def explaining_memory(
    message: str = "This ran out of memory. Allow more, or give less text or fewer layers.",
) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        raise WordprobeError(message) from error
