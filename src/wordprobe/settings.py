"""What all settings share: they are typed, validated and frozen."""

from typing import Annotated, TypeVar

from pydantic import BaseModel, ConfigDict, Field

T = TypeVar("T")
Items = Annotated[tuple[T, ...], Field(strict=False)]
# Names go into stage commands, paths, cell ids and MLflow keys, so they are kept plain.
Name = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$", max_length=40)]
Fraction = Annotated[float, Field(ge=0, lt=1)]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)
