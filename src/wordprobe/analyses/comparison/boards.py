"""The models of several studies, on a leaderboard for each set of test sentences."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import NamedTuple

from wordprobe.analyses.comparison.scores import Scores
from wordprobe.analyses.inputs.doubts import DOUBTS
from wordprobe.analyses.leaderboard.contenders import Contender
from wordprobe.config import BASE


class Entrant(NamedTuple):
    study: str
    model: Contender
    budget: str  # with its stand-ins


@dataclass
class Board:
    corpus: str  # as the first study with these sentences calls it, and a number if that is taken
    entrants: list[Entrant] = field(default_factory=list)

    @property
    def models(self) -> list[Contender]:
        """Models that share a display name are told apart by their studies."""
        uses = Counter(model.label for _, model, _ in self.entrants)
        return [
            replace(model, label=f"{model.label} ({study})") if uses[model.label] > 1 else model
            for study, model, _ in self.entrants
        ]

    @property
    def budgets(self) -> str:
        texts = dict.fromkeys(f"{study}: {budget}" for study, _, budget in self.entrants)
        return " ".join(texts)

    def warnings(self) -> Iterator[str]:
        """What differs between the studies, besides their models' weights, and what is in doubt."""
        if self._differ(_feeding) or self._differ(_token_ids):
            yield f"the tokenization differs, which alone can move F1 by points: {self._fed()}"
        if self._differ(_training_sample):
            yield "the training samples differ, which alone can move F1 by points"
        if self._differ(_tag_readout) or self._differ(_gap_readout) or self._differ(_readouts):
            yield "the readouts differ: in their kind, recipe, decoding, c or layers"
        notes = dict.fromkeys(note for model in self.models for note in model.notes)
        yield from (f"the ranks can bear no verdict: {note}" for note in notes if note in DOUBTS)

    def _differ(self, facet: Callable[[Contender], Hashable | None]) -> bool:
        """Studies that do not record a facet are left out."""
        by_study: dict[str, set[Hashable]] = {}
        for study, model, _ in self.entrants:
            if (value := facet(model)) is not None:
                by_study.setdefault(study, set()).add(value)
        return len(set(map(frozenset, by_study.values()))) > 1

    def _fed(self) -> str:
        return "; ".join(
            f"{m.label}, {m.tokenization.choice}, {m.tokenization.unknown}"
            if m.tokenization
            else f"{m.label}, not recorded"
            for m in self.models
        )


def make_boards(studies: dict[str, Scores]) -> list[Board]:
    boards: dict[str, Board] = {}
    for number, (name, scores) in enumerate(studies.items(), 1):
        for corpus, model in _contenders(scores, f"study{number}"):
            if model.test_set not in boards:
                is_taken = any(board.corpus == corpus for board in boards.values())
                boards[model.test_set] = Board(f"{corpus}_study{number}" if is_taken else corpus)
            boards[model.test_set].entrants.append(Entrant(name, model, scores.labels[corpus]))
    return list(boards.values())


def _contenders(scores: Scores, prefix: str) -> Iterator[tuple[str, Contender]]:
    for model, label in (scores.ranked or {BASE: PurePath(scores.model).name}).items():
        tags, gaps = scores.probes.get(model, {}), scores.gaps.get(model, {})
        for corpus in dict.fromkeys([*tags, *gaps]):
            contender = Contender(
                name=f"{prefix}_{model}_{corpus}",
                label=label or scores.model,
                gaps=gaps.get(corpus),
                tags=tags.get(corpus),
                knockout=scores.knockouts.get(model, {}).get(corpus),
                notes=scores.caveats.get(model, ()) + scores.doubts.get(corpus, ()),
            )
            yield corpus, contender


def _feeding(model: Contender) -> Hashable | None:
    """All that format 1 tells of it: whether by character, and the share of unknown ones."""
    if model.tags:
        unknown = model.tags.best["unknown_rate"].value or 0
        return model.tags.tokenizer_floor is None, round(unknown, 4)
    return None


def _token_ids(model: Contender) -> Hashable | None:
    return model.tokenization


def _training_sample(model: Contender) -> Hashable | None:
    result = model.gaps or model.tags
    return result.train_set or None if result else None


def _tag_readout(model: Contender) -> Hashable | None:
    return (model.tags.recipe, model.tags.decoding) if model.tags else None


def _gap_readout(model: Contender) -> Hashable | None:
    gaps = model.gaps
    return (gaps.cs, len(gaps.full.layers) > gaps.depth) if gaps else None


def _readouts(model: Contender) -> Hashable:
    return model.tags is None, model.gaps is None
