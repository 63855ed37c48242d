"""How much text and training a stage had: in full, and in brief for many stages."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from wordprobe.models.settings import Tokenization


@dataclass(frozen=True)
class Budget:
    text: str
    amount: int  # the number that matters most
    unit: str
    tokenization: Tokenization | None = None
    subject: str = ""  # the text that `tokenization` is of
    model: str = ""  # the name of the one that was fed so

    @property
    def parts(self) -> list[str]:
        """Set apart, so that what several stages share can be given once."""
        if fed := self.tokenization:
            return [self.text, fed.choice, f"{self.subject}: {fed.unknown}"]
        return [self.text]


def in_brief(budgets: Sequence[Budget]) -> Iterator[str]:
    amounts = defaultdict(list)
    for budget in budgets:
        amounts[budget.unit].append(budget.amount)
    for unit, found in amounts.items():
        ends = dict.fromkeys(f"{amount:,}" for amount in (min(found), max(found)))
        yield f"{' to '.join(ends)} {unit}"
    if feeds := [budget.tokenization for budget in budgets if budget.tokenization]:
        yield from _choices(budgets)
        worst = max(feeds, key=lambda fed: fed.unknown_percent)
        yield (
            worst.unknown if len({fed.unknown for fed in feeds}) == 1 else f"up to {worst.unknown}"
        )


def _choices(budgets: Sequence[Budget]) -> Iterator[str]:
    """If the models were not all fed alike, each choice of tokens names its own."""
    models = defaultdict(list)
    for budget in budgets:
        if budget.tokenization:
            models[budget.tokenization.choice].append(budget.model)
    for choice, names in models.items():
        yield f"{choice} ({', '.join(dict.fromkeys(names))})" if len(models) > 1 else choice
