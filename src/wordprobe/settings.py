"""What all settings share: they are typed, validated and frozen."""

from difflib import get_close_matches
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from wordprobe.errors import WordprobeError
from wordprobe.privacy import public_text

T = TypeVar("T")
Items = Annotated[tuple[T, ...], Field(strict=False)]
# Names go into stage commands, paths, cell ids and MLflow keys, so they are kept plain.
Name = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$", max_length=40)]
# Shown wherever a number is, and so in all that is published.
Label = Annotated[str, AfterValidator(public_text)]
DisplayName = Annotated[
    str, Field(pattern=r"^\S(.*\S)?$", max_length=60), AfterValidator(public_text)
]
Fraction = Annotated[float, Field(ge=0, lt=1)]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)


S = TypeVar("S", bound=Settings)


def validated(kind: type[S], values: dict[str, Any], where: str = "") -> S:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        # A misspelt key is also a missing one, and the misspelling is the better clue.
        first = min(error.errors(), key=lambda item: item["type"] != "extra_forbidden")
        key = ".".join(str(part) for part in first["loc"] if part != "[key]")
        problem = first["msg"].removeprefix("Value error, ")
        if first["type"] == "extra_forbidden":
            given = str(first["loc"][-1])
            close = get_close_matches(given, _known_keys() - {given}, n=1)
            problem = f"unknown key; did you mean `{close[0]}`?" if close else "unknown key"
        raise WordprobeError(f"{where}{key}{': ' if key else ''}{problem}") from None


def _known_keys() -> set[str]:
    kinds = [Settings]
    for kind in kinds:
        kinds += kind.__subclasses__()
    return {key for kind in kinds for key in kind.model_fields}
