"""Several studies side by side: their word F1, and their models on leaderboards."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from wordprobe import layout
from wordprobe.jobs import Origin
from wordprobe.keys import BASE, CONTROL_NAMES
from wordprobe.models.settings import model_label
from wordprobe.privacy import public_text
from wordprobe.report.caveats import MIN_SENTENCES, corpus_doubts, doubts_in, seen_by_task
from wordprobe.report.exhibits import View
from wordprobe.report.shared import column_cells
from wordprobe.report.study import Cell, Study
from wordprobe.scores import paired
from wordprobe.scores.intervals import EMPTY, Estimate
from wordprobe.scores.results import ColumnValue, FloorResult, GapResult, ProbeResult, StudyScores
from wordprobe.scores.scores import Scores
from wordprobe.scores.words import f1_replicates
from wordprobe.storage import Floats
from wordprobe.views.leaderboard import Contender

T = TypeVar("T")
OTHER_SENTENCES, OTHER_SAMPLE = "other sentences", "other training sample"
Result = ProbeResult | GapResult


def _scores_file(study: Study, cells: list[Cell]) -> Iterator[tuple[Path, str]]:
    params, probes = study.params, study.results("probe", ProbeResult)
    gaps = study.results("gaps", GapResult)
    scores = StudyScores(
        model=public_text(params.model.name),
        probes=_by_model(probes),
        floors={o.corpus: result for o, result in study.results("floors", FloorResult).items()},
        labels={
            corpus: _budget_label(study, [cell for cell in cells if cell.corpus == corpus])
            for corpus in params.corpora
        },
        gaps=_by_model({o: result.model_copy(update={"curve": {}}) for o, result in gaps.items()}),
        steering=_by_model(
            {
                origin: result.model_copy(update={"scores": result.scores[-1:]})
                for origin, result in study.results("steering", Scores).items()
            }
        ),
        parents={model: params.parent(model) for model in params.tasks},
        unseen={task: _unseen(study, task) for task in params.tasks},
        ranked={model: params.display_name(model) for model in params.ranked_models()},
        caveats={model: study.caveats(model) for model in params.ranked_models()},
        doubts={corpus: corpus_doubts(study, corpus) for corpus in params.corpora},
        draws={cell.id: cell.draws for cell in cells if cell.draws},
        columns={
            model: {corpus: _column_values(study, model, corpus) for corpus in params.corpora}
            for model in params.ranked_models()
        },
        corpus_names={corpus: params.corpus_name(corpus) for corpus in params.corpora},
    )
    yield layout.SCORES, scores.as_json()


def _column_values(study: Study, model: str, corpus: str) -> list[ColumnValue]:
    return [
        ColumnValue(
            name=c.column, label=c.column_label, estimate=c.estimate, unit=c.unit, notes=c.notes
        )
        for c in column_cells(study, model, corpus)
    ]


def _column_cell(value: ColumnValue) -> Cell:
    blank = Cell(table="", row="", column=value.name, measure="", origins=(), unit=value.unit)
    return replace(blank, column_label=value.label, estimate=value.estimate, notes=value.notes)


def _budget_label(study: Study, cells: list[Cell]) -> str:
    """That of the tag probes, or else of the gap probes."""
    tags, gaps = ([cell for cell in cells if cell.table == name] for name in ("layers", "gaps"))
    return study.label(tags or gaps)


def _unseen(study: Study, task: str) -> dict[str, list[bool]]:
    seen = {corpus: seen_by_task(study, task, corpus) for corpus in study.params.reprobe}
    return {corpus: [not flag for flag in flags] for corpus, flags in seen.items() if any(flags)}


def _by_model(results: Mapping[Origin, T]) -> dict[str, dict[str, T]]:
    found: dict[str, dict[str, T]] = defaultdict(dict)
    for origin, result in results.items():
        found[origin.model][origin.corpus] = result
    return found


COMPARISON = View(files=_scores_file)


class _F1(NamedTuple):
    layer: int | None
    replicates: Floats


def compare_scores(studies: dict[str, StudyScores]) -> Iterator[dict[str, Any]]:
    """Each of the first study's scores, and its counterpart in each other study."""
    yield from _tag_rows(studies)
    yield from _gap_rows(studies)
    yield from _shift_rows(studies)


def pairs_with_parent(study: StudyScores, model: str) -> dict[str, paired.Pair]:
    """By corpus, on the test sentences that the model's task does not train on."""
    parents = study.probes[study.parents.get(model, BASE)]  # 0.2 tuned only the base
    kept, own = study.unseen.get(model, {}), study.probes.get(model, {})
    if any(sum(flags) < MIN_SENTENCES for flags in kept.values()):
        return {}
    return {c: paired.Pair(result, parents[c], kept.get(c)) for c, result in own.items()}


def _shift_rows(studies: dict[str, StudyScores]) -> Iterator[dict[str, Any]]:
    """Each tuned model's change from its parent, as a mean over the layers and the corpora.

    As for the verdict, test sentences that the task trains on are left out.
    """

    first = next(iter(studies.values()))
    others = {BASE, *first.ranked, *CONTROL_NAMES}
    for model in first.parents or [name for name in first.probes if name not in others]:
        reference = pairs_with_parent(first, model) if model in first.probes else {}
        baseline = paired.shift_replicates([*reference.values()], "all", 0) if reference else None
        for stream, (name, study) in enumerate(studies.items()):
            own = pairs_with_parent(study, model) if model in study.probes else {}
            if baseline is None or own.keys() != reference.keys():
                continue
            if (shift := paired.shift_replicates([*own.values()], "all", stream)) is None:
                continue
            caveats = (
                _why_unpaired(first, c, reference[c].model, study, c, own[c].model) for c in own
            )
            score, caveat = _F1(None, shift), next(filter(None, caveats), "")
            if any(own[c].test_mask != reference[c].test_mask for c in own):
                caveat = OTHER_SENTENCES
            delta = _change(score, _F1(None, baseline), caveat) if stream else EMPTY
            label = _label(study, model, next(iter(own)))
            yield _row((model, "+".join(own), "shift", name), score, delta, label, caveat)


def _tag_rows(studies: dict[str, StudyScores]) -> Iterator[dict[str, Any]]:
    first = next(iter(studies.values()))
    for model, results in first.probes.items():
        for corpus, reference in results.items():
            baseline = _measures(first, model, corpus, reference)
            for name, study in studies.items():
                match = _counterpart(study.probes.get(model, {}), corpus, reference)
                if match is None:
                    continue
                result = study.probes[model][match]
                label = _label(study, model, match)
                if result.causal:
                    label += " A decoder cannot see the next character."
                caveat = _why_unpaired(first, corpus, reference, study, match, result)
                for measure, score in _measures(study, model, match, reference).items():
                    delta = EMPTY
                    if study is not first and measure in baseline:
                        delta = _change(score, baseline[measure], caveat)
                        if measure == "best" and not caveat:
                            delta = paired.delta([paired.Pair(result, reference)])
                    yield _row((model, corpus, measure, name), score, delta, label, caveat)


def _gap_rows(studies: dict[str, StudyScores]) -> Iterator[dict[str, Any]]:
    first = next(iter(studies.values()))
    for model, results in first.gaps.items():
        for corpus, reference in results.items():
            baseline = _gap_measures(reference)
            for name, study in studies.items():
                match = _counterpart(study.gaps.get(model, {}), corpus, reference)
                if match is None:
                    continue
                result, label = study.gaps[model][match], _label(study, model, match)
                caveat = OTHER_SAMPLE if result.train_set != reference.train_set else ""
                caveat = OTHER_SENTENCES if result.test_set != reference.test_set else caveat
                for measure, score in _gap_measures(result).items():
                    delta = EMPTY
                    if study is not first:
                        delta = _change(score, baseline[measure], caveat)
                    yield _row((model, corpus, measure, name), score, delta, label, caveat)


def _label(study: StudyScores, model: str, corpus: str) -> str:
    is_further = model != BASE and model in study.ranked
    return f"{study.ranked[model] if is_further else study.model}. {study.labels[corpus]}"


def _change(score: _F1, baseline: _F1, caveat: str) -> Estimate:
    change = score.replicates - baseline.replicates
    return Estimate(value=change[0]) if caveat else Estimate.of(change)


def _row(
    place: tuple[str, str, str, str], score: _F1, delta: Estimate, label: str, caveat: str
) -> dict[str, Any]:
    f1 = Estimate.of(score.replicates)
    return {
        **dict(zip(("model", "corpus", "measure", "study"), place, strict=True)),
        **{"layer": score.layer, "f1": f1.value, "low": f1.low, "high": f1.high},
        **{"delta": delta.value, "delta_low": delta.low, "delta_high": delta.high},
        "label": label,
        "caveat": caveat,
    }


def _why_unpaired(
    first: StudyScores,
    corpus: str,
    reference: ProbeResult,
    study: StudyScores,
    match: str,
    result: ProbeResult,
) -> str:
    """Why an interval over the test sentences would leave out much of a difference's noise."""
    if result.test_set != reference.test_set:
        return OTHER_SENTENCES
    if result.train_set and reference.train_set:
        is_other = result.train_set != reference.train_set
    elif match in study.floors and corpus in first.floors:
        # Format 1 does not name its training sample, but its floors give it away.
        ours, theirs = study.floors[match].counts, first.floors[corpus].counts
        is_other = result.decoding == reference.decoding and ours != theirs
    else:
        return "perhaps another training sample"
    return OTHER_SAMPLE if is_other else ""


def _counterpart(results: Mapping[str, Result], corpus: str, reference: Result) -> str | None:
    """The corpus of that name, or else the one with the same test sentences."""
    same = (name for name, result in results.items() if result.test_set == reference.test_set)
    return corpus if corpus in results else next(same, None)


def _measures(
    study: StudyScores, model: str, corpus: str, reference: ProbeResult
) -> dict[str, _F1]:
    """F1 at the best layer; for the base model, also at `reference`'s depths, and the floors."""
    result = study.probes[model][corpus]
    measures = {"best": _F1(result.best_layers[0], result.best_replicates())}
    if model != BASE:
        return measures
    for share in (layer / reference.depth for layer in reference.layers):
        if (layer := round(share * result.depth)) in result.layers:
            counts = [run.counts[layer] for run in result.runs]
            measures[f"depth {share:.2f}"] = _F1(layer, f1_replicates(counts, result.test_set))
    floors = dict(study.floors[corpus].counts) if corpus in study.floors else {}
    if result.tokenizer_floor:
        floors["tokenizer"] = result.tokenizer_floor
    for kind, floor in floors.items():
        measures[f"floor {kind}"] = _F1(None, f1_replicates([floor], result.test_set))
    return measures


def _gap_measures(result: GapResult) -> dict[str, _F1]:
    best = result.full.layers[result.best_layer]
    return {
        "gaps": _F1(result.best_layer, result.f1(best.alone)),
        "gaps with ngrams": _F1(result.best_layer, result.f1(best.with_ngrams)),
    }


class Entrant(NamedTuple):
    study: str
    model: Contender
    budget: str  # with its stand-ins


@dataclass
class Board:
    corpus: str  # as the first study with these sentences calls it, and a number if that is taken
    label: str  # the same for a reader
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
            yield "the probes differ: in their kind, recipe, decoding, c, layers or release"
        for doubt in doubts_in(note for model in self.models for note in model.notes):
            yield f"these scores can bear no rank or verdict: {doubt}"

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


def make_boards(studies: dict[str, StudyScores]) -> list[Board]:
    boards: dict[str, Board] = {}
    for number, (name, scores) in enumerate(studies.items(), 1):
        for corpus, model in _contenders(scores, f"study{number}"):
            if model.test_set not in boards:
                is_taken = any(board.corpus == corpus for board in boards.values())
                label = scores.corpus_names.get(corpus, corpus)
                if any(board.label == label for board in boards.values()):
                    label += f" ({name})"
                boards[model.test_set] = Board(
                    f"{corpus}_study{number}" if is_taken else corpus, label
                )
            boards[model.test_set].entrants.append(Entrant(name, model, scores.labels[corpus]))
    return list(boards.values())


def _contenders(scores: StudyScores, prefix: str) -> Iterator[tuple[str, Contender]]:
    for model, label in (scores.ranked or {BASE: model_label(scores.model)}).items():
        tags, gaps = scores.probes.get(model, {}), scores.gaps.get(model, {})
        for corpus in dict.fromkeys([*tags, *gaps]):
            contender = Contender(
                name=f"{prefix}_{model}_{corpus}",
                label=label or scores.model,
                gaps=gaps.get(corpus),
                tags=tags.get(corpus),
                steering=scores.steering.get(model, {}).get(corpus),
                notes=scores.caveats.get(model, ()) + scores.doubts.get(corpus, ()),
                columns=list(map(_column_cell, scores.columns.get(model, {}).get(corpus, []))),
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
    if not gaps:
        return None
    return gaps.format, gaps.cs, gaps.look_ahead, len(gaps.full.layers) > gaps.depth


def _readouts(model: Contender) -> Hashable:
    return model.tags is None, model.gaps is None
