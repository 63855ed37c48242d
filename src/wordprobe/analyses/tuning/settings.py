"""How a task is trained."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from wordprobe.settings import Fraction, Items, Settings


class Lora(Settings):
    rank: PositiveInt = 8
    alpha: PositiveFloat = 16
    dropout: Fraction = 0
    # The last parts of modules' names, such as `q_proj`. Without any, all linear maps.
    targets: Items[Annotated[str, Field(pattern=r"^\w+$")]] = ()


class Training(Settings):
    steps: PositiveInt | None = None
    epochs: PositiveInt | None = None
    batch_size: PositiveInt = 32
    learning_rate: PositiveFloat = 2e-5
    head_learning_rate: PositiveFloat | None = None
    warmup: Fraction = 0.1
    weight_decay: NonNegativeFloat = 0.01
    max_tokens: Annotated[int, Field(ge=16)] = 128
    masking: Literal["character", "word"] = "character"
    micro_batch_size: PositiveInt | None = None  # gradients add up over parts of this size
    lora: Lora | None = None
    probe_steps: Items[PositiveInt] = ()  # after these steps too, the model is scored and probed

    @model_validator(mode="after")
    def _has_one_budget(self) -> Self:
        if (self.steps is None) == (self.epochs is None):
            raise ValueError("give either `steps` or `epochs`, and set the other to null")
        if self.steps and max(self.probe_steps, default=0) > self.steps:
            raise ValueError(f"`probe_steps` goes past the last step, {self.steps}")
        return self
