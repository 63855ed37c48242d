"""What a measure is. wordprobe's own measures and a user's have this one interface."""

from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, Literal

from wordprobe.report.exhibits import View
from wordprobe.scores.scores import Scores
from wordprobe.settings import Settings
from wordprobe.storage import Stored

# `test` is the test sentences and any for dev. `raw` is all the segmented text, whatever the
# budgets, and `text` the same if it may be unsegmented. For `rows`, the measure reads the corpus's
# files itself, by the keys in `context.needs["corpus"]`.
CorpusPart = Literal["train", "test", "raw", "text", "rows"]
SHARED_KEYS = ("features", "probe.c", "probe.c_choices", "probe.decoding")


@dataclass(frozen=True, kw_only=True)
class Measure:
    """How a result is computed from a model and a corpus, and how it is shown.

    `compute(model, corpus, settings, context)` returns a `result`. Give it as `module:function`
    if its module imports torch, which a report does not need.
    """

    name: str  # its key in params.yaml
    compute: str | Callable[..., Stored]
    view: View | None = None  # without one, `Scores` get a table and a curve
    settings: type[Settings] | None = None
    result: type[Stored] = Scores
    needs: tuple[str, ...] = ()  # of `SHARED_KEYS`, which it finds in `context.needs`
    # Measures whose outputs it reads, on its model and corpus. They come before it in the list.
    builds_on: tuple[str, ...] = ()
    reads: tuple[CorpusPart, ...] = ("train", "test")
    # `weights` and `head` get the model; the latter's language head is loaded with it. The others
    # get None, and ask `context` for the tokenizer, or for the hidden states that are stored.
    uses: Literal["weights", "head", "tokenizer", "hidden states", "no model"] = "weights"
    # The models that get it unless it is skipped. With `none`, its key names the corpora.
    default_for: Literal["all", "base", "none"] = "none"
    at_every_step: bool = False  # of a training, and not only at its last checkpoint
    # What is wrong with the settings, given a model's id and depth.
    check: Callable[[Any, str, int], str | None] | None = None

    def function(self) -> Callable[..., Stored]:
        return resolve_name(self.compute) if isinstance(self.compute, str) else self.compute
