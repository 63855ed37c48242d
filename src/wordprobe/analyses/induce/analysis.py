"""Which words does the model find with no probe, and no labels?"""

from collections.abc import Iterator

from pydantic import Field

from wordprobe.analyses.induce.cells import budget, make_cells
from wordprobe.analyses.induce.figures import make_pictures
from wordprobe.analyses.induce.results import InducedResult
from wordprobe.analyses.induce.settings import Induce
from wordprobe.config import Params, list_problems
from wordprobe.corpora.records import within_budget
from wordprobe.models.settings import PAPER_MODEL
from wordprobe.progress import counted
from wordprobe.settings import Name, Settings
from wordprobe.study.analysis import Analysis, StageKind
from wordprobe.study.cells import Cell, Origin
from wordprobe.study.exhibits import Table, Term
from wordprobe.study.study import Study, origins_of
from wordprobe.study.workings import Difference, Sheet
from wordprobe.study.workload import Cost, Workload


class InduceKeys(Settings):
    induce: dict[Name, Induce] = Field(default_factory=dict)  # by corpus


def _problems(params: Params) -> Iterator[str]:
    return list_problems("induce", list(params.part(InduceKeys).induce), "corpora", params.corpora)


def _cost(workload: Workload, origin: Origin) -> Cost:
    from wordprobe.analyses.induce.methods import method_of

    if not workload.passes(method_of):
        return Cost()
    induce = workload.params.part(InduceKeys).induce[origin.corpus]
    _, dev, test = workload.corpus(origin.corpus).summary.characters
    has_threshold = induce.threshold is not None or workload.params.model.name == PAPER_MODEL
    sizes = [test] if has_threshold else [test, dev]
    characters = sum(min(size, induce.characters or size) for size in sizes)
    if workload.checkpoint.tokenizer().mask_token_id is not None:
        from wordprobe.analyses.induce.masking import tokens_read

        sample = within_budget(
            workload.corpus(origin.corpus).splits["test"], min(characters, 20_000)
        )
        characters *= tokens_read(workload.encoder, sample) // sum(map(len, sample))
    return Cost(workload.forward_seconds(origin.corpus, characters))


def _thresholds(study: Study, cells: list[Cell]) -> Iterator[str]:
    return (study.result(origin, InducedResult).thresholds() for origin in origins_of(cells))


def _notes(study: Study) -> Iterator[str]:
    for origin, result in study.results("induce", InducedResult).items():
        if result.notes:
            name = study.name(origin.model)
            yield f"{origin.corpus}, words induced by {name}{counted(result.notes)}."


def _above_bigrams(sheet: Sheet, cell: Cell) -> Difference | None:
    if cell.column != "above_bigrams":
        return None
    ours, floor = (sheet.at(cell.table, f"{cell.part}/{m}", "f1") for m in (cell.row, "bigrams"))
    return Difference([ours], [floor])


INDUCE = Analysis(
    keys=InduceKeys,
    problems=_problems,
    stages=(
        StageKind(
            "induce",
            "wordprobe.analyses.induce.stage",
            arguments=("model", "corpus"),
            settings={"induce": "induce.{corpus}"},
            runs_model=True,
            cost=_cost,
            budget=budget,
        ),
    ),
    cells=make_cells,
    tables=(
        Table(
            "induced",
            "Induced words",
            "method",
            "Words that are found with no probe, in percent. All methods cut at punctuation.",
            {
                "masking": Term("perturbed masking", "joins if masking one moves the other far"),
                "entropy": Term("next-token entropy", "cuts where a decoder is unsure"),
                "bigrams": Term("bigrams", "a floor, by mutual information in raw text"),
                "characters": Term("every character a word"),
                "f1": Term("F1"),
                "auc": Term("AUC", "the area under the ROC curve, on gaps without punctuation"),
                "above_bigrams": Term("F1 above bigrams"),
            },
            decimals=1,
            in_terminal=True,
            remarks=_thresholds,
            working=_above_bigrams,
        ),
    ),
    pictures=make_pictures,
    notes=_notes,
)
