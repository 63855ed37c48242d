"""What a user is told when a model cannot be read."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wordprobe.environment import only_errors_from
from wordprobe.errors import WordprobeError, is_out_of_memory

A_MASKED_MODEL = "Choose a masked language model."
ANOTHER_MODEL = "Choose one of the families in docs/models.md."


class CannotMeasureError(WordprobeError):
    """A sound model or corpus lacks what one measure needs. A study leaves those cells empty."""

    def __init__(self, reason: str, remedy: str = "") -> None:
        super().__init__(reason, remedy)
        self.reason, self.remedy = reason, remedy

    def __str__(self) -> str:
        return f"This cannot be measured, because {self.reason}. {self.remedy}".strip()


def unsupported(folder: Path, reason: str, remedy: str = ANOTHER_MODEL) -> WordprobeError:
    return WordprobeError(f"The model in {folder} is not supported: {reason}. {remedy}")


def needs_own_code(folder: Path) -> WordprobeError:
    return WordprobeError(
        f"The model in {folder} needs its own code. If you trust that code, set "
        "`model.trust_remote_code: true`, or pass --trust-remote-code."
    )


def summary(error: Exception) -> str:
    """The first line of a library's error."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


@contextmanager
def reading(folder: Path) -> Iterator[None]:
    """Turn a library's failure on a model's files into its cause and a remedy."""
    try:
        with only_errors_from(
            "transformers"
        ):  # it reports unused weights, which we judge ourselves
            yield
    except WordprobeError:
        raise
    except ImportError as error:
        raise WordprobeError(
            f"The model in {folder} needs a library that is missing ({summary(error)}). Install it."
        ) from error
    except Exception as error:  # transformers, tokenizers and peft share no base class
        if is_out_of_memory(error):
            raise
        if "trust_remote_code" in str(error):
            raise needs_own_code(folder) from error
        raise WordprobeError(
            f"{folder} is damaged, or is no checkpoint that transformers knows "
            f"({summary(error)}). Get a new copy."
        ) from error
