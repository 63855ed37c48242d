"""What all settings share: they are typed, validated and frozen."""

from typing import Annotated, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from wordprobe.privacy import public_text

T = TypeVar("T")
Items = Annotated[tuple[T, ...], Field(strict=False)]
# Names go into stage commands, paths, cell ids and MLflow keys, so they are kept plain.
Name = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$", max_length=40)]
# Shown wherever a number is, and so in all that is published.
Label = Annotated[str, AfterValidator(public_text)]
Fraction = Annotated[float, Field(ge=0, lt=1)]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)
