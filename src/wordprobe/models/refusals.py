"""What a user is told when a model cannot be read."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from json import JSONDecodeError
from pathlib import Path

from safetensors import SafetensorError

from wordprobe.environment import only_errors_from
from wordprobe.errors import WordprobeError, is_out_of_memory

UNREADABLE = (SafetensorError, JSONDecodeError, UnicodeError, EOFError)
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
        raise _cause_of(error, folder) from error


def _cause_of(error: Exception, folder: Path) -> WordprobeError:
    installed = f"transformers {version('transformers')}"
    files = [Path(frame.filename) for frame in traceback.extract_tb(error.__traceback__)]
    if own := [file.name for file in files if "transformers_modules" in file.parts]:
        remedy = "Look for a newer release of the model."
        if own[-1].startswith("token") and any(folder.glob("*.model")):
            remedy = (
                'To read its SentencePiece model without that code, replace "auto_map" in '
                'tokenizer_config.json with "tokenizer_class": "LlamaTokenizer".'
            )
        return WordprobeError(
            f"The code that came with the model in {folder} fails, in {own[-1]} "
            f"({summary(error)}). It may be written for an older release than {installed}. {remedy}"
        )
    # tokenizers raises a bare Exception for a file that it cannot parse.
    if isinstance(error, UNREADABLE) or type(error) is Exception:
        return WordprobeError(f"{folder} is damaged ({summary(error)}). Get a new copy.")
    return WordprobeError(
        f"The model in {folder} cannot be read by {installed} ({summary(error)}). Check that its "
        "files are whole, and belong together."
    )
