"""The one exception that a user is meant to see."""


class WordprobeError(Exception):
    """A mistake in the input. The message names the file, line or key, and the remedy."""


def line_error(file: str, line: int, problem: str) -> WordprobeError:
    return WordprobeError(f"{file}, line {line}: {problem}")
