"""The paper's three questions, answered from this run's cells by stated rules."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import mean

from wordprobe.report.cells import NOT_LEARNED, Cell
from wordprobe.report.study import Study


@dataclass(frozen=True)
class Finding:
    question: str
    answer: str
    rule: str
    evidence: list[tuple[str, Cell]]
    label: str


def make_findings(study: Study, cells: list[Cell]) -> list[Finding]:
    named = {cell.id: cell for cell in cells}

    def finding(question: str, answer: str, rule: str, evidence: dict[str, str]) -> Finding:
        shown = [(label, named[name]) for label, name in evidence.items()]
        origins = tuple(dict.fromkeys(o for _, cell in shown for o in cell.origins))
        return Finding(question, answer, rule, shown, study.label(origins))

    corpora = study.params.corpora
    deltas = [cell for cell in cells if cell.table == "reprobe" and cell.column == "delta"]
    return [
        finding(
            "Does the model encode word structure?",
            _beats_floor([named[f"margin/{corpus}/ngram"] for corpus in corpora]),
            "Yes if the best layer's F1 exceeds that of character n-grams trained on the same "
            "sentences, with the whole paired 95% interval above zero.",
            {f"{corpus}: F1 above n-grams": f"margin/{corpus}/ngram" for corpus in corpora},
        ),
        finding(
            "In which layers?",
            _depth(study),
            "The best layer is chosen on dev. The middle runs from a quarter to three quarters of "
            "the model's depth. With several corpora, their best layers are averaged.",
            {f"{corpus}: best F1": f"reprobe/base/{corpus}" for corpus in corpora},
        ),
        finding(
            "What does fine-tuning do to it?",
            _changes(deltas),
            "A change counts if its paired 95% interval excludes zero, and if the task was "
            "learned: its dev score beats the trivial baseline by the same test.",
            {f"{cell.row}: change in F1": cell.id for cell in deltas},
        ),
    ]


def _beats_floor(margins: list[Cell]) -> str:
    above = [cell.row for cell in margins if cell.estimate.sign > 0]
    if len(above) == len(margins):
        return "Yes. A linear probe on its vectors segments better than character n-grams."
    if above:
        return f"In part. The probe beats character n-grams only on {', '.join(above)}."
    return "Not shown. The probe does not beat character n-grams."


def _depth(study: Study) -> str:
    results = study.probes["base"].values()
    layers, depth = [result.best_layers[0] for result in results], next(iter(results)).depth
    share = mean(layers) / depth
    part = "lower" if share < 0.25 else "upper" if share > 0.75 else "middle"
    listed = ", ".join(map(str, sorted(set(layers))))
    return f"In the {part} ones. The best on dev: layer {listed} of {depth}."


def _changes(deltas: list[Cell]) -> str:
    verdicts = {1: "Raises it", -1: "Lowers it", 0: "No detectable change"}
    groups = defaultdict(list)
    for cell in deltas:
        unknown = NOT_LEARNED in cell.note
        groups["Not learned, so unknown" if unknown else verdicts[cell.estimate.sign]].append(
            cell.row
        )
    sentences = (f"{verdict}: {', '.join(tasks)}." for verdict, tasks in groups.items())
    return " ".join(sentences) or "No fine-tuned model was probed."
