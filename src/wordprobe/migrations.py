"""What earlier releases stored, in today's terms. No other module knows their formats.

Format 1 is that of 0.1, format 2 that of 0.2, and format 3 that of 0.3. A result needs nothing
here, since the defaults of its type stand for what an older one lacks.
"""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from wordprobe import layout
from wordprobe.errors import WordprobeError
from wordprobe.jobs import Origin
from wordprobe.keys import BASE, OWN_CORPUS, Params
from wordprobe.report.caveats import LITTLE_WEIGHT
from wordprobe.report.files import SAMPLE
from wordprobe.report.study import SIZES, Budget, Cell, Study
from wordprobe.scores.results import GapResult, StudyScores
from wordprobe.storage import Row, Stored, digest
from wordprobe.views.leaderboard import NGRAMS
from wordprobe.views.listing import MEASURES, VIEWS, make_study
from wordprobe.views.tuning_cells import paper_row

# Up to format 3, a project kept each checkpoint directly in `models/`.
OLD_CHECKPOINT = re.compile(r"models/(?!probes$)([a-z][a-z0-9_]*|\$\{item(\.model)?\})")


def current_output(path: str) -> str:
    """Today's path of a stage's output, as a lineage, dvc.lock or dvc.yaml names it."""
    old = OLD_CHECKPOINT.fullmatch(path)
    return layout.model(old[1]).as_posix() if old else path


def moved_checkpoint(folder: Path) -> Path | None:
    """Where `upgrade` has moved the checkpoint that a stored probe names, if it has."""
    folder = folder.resolve()
    for models in (parent for parent in folder.parents if parent.name == "models"):
        moved = models.parent / layout.CHECKPOINTS / folder.relative_to(models)
        if moved.is_dir():
            return moved
    return None


def unrecorded_start_token(tokenizer: Any, config: Any) -> str | None:
    """The token that began a decoder's text for a probe whose card, of format 1, names none."""
    stated = getattr(config, "bos_token_id", None)
    special = {number for number, token in tokenizer.added_tokens_decoder.items() if token.special}
    for number in (
        tokenizer.bos_token_id,
        stated if stated in special else None,
        tokenizer.eos_token_id,
    ):
        if number is not None and 0 <= number < config.vocab_size:
            return tokenizer.convert_ids_to_tokens(number)
    return None


def provenance(content: dict[str, Any]) -> dict[str, Any]:
    """Before format 4, a stage was one job, which only its command named."""
    if content["format"] >= 4:
        return content
    kind, *arguments = content["command"].split()[2:]
    kind = kind.replace("further_snapshot", "snapshot")
    if (kind, len(arguments)) in (("snapshot", 0), ("attention", 1)):
        arguments.insert(0, BASE)
    kinds = ["probe", "gaps"] if kind == "further_probes" else [kind]
    settings = content["params" if content["format"] == 1 else "settings"]
    return content | {
        "origins": [Origin.of(kind, *arguments) for kind in kinds],
        "fingerprint": digest([content["command"], settings, content["inputs"], content["stamps"]]),
        "settings": settings,
        "knows_defaults": content["format"] > 1,
    }


def module_hash(source: str, format: int, todays: Callable[[str], str]) -> str:
    """A whole module's hash, as a lineage in that format has it."""
    return hashlib.sha256(source.encode()).hexdigest()[:20] if format == 1 else todays(source)


def is_vouched_for_by_lock(lineage: Any) -> bool:
    """A lineage of format 1 has no seal and lists no files. Their hashes are in dvc.lock."""
    return bool(lineage.format == 1 and not lineage.seal)


def result_files(origin: Origin) -> Iterator[tuple[Path, Path]]:
    """Where a project may have a job's result and its provenance, today's place first."""
    yield origin.result, origin.provenance
    for name in (Path(origin.model, f"{origin.corpus}.json"), Path(f"{origin.corpus}.json")):
        for stage in (origin.kind, "further_probes"):
            yield layout.RESULTS / origin.kind / name, layout.PROVENANCE / stage / name


def what_cells_lack(rows: Iterable[Row]) -> str | None:
    if any(row["format"] != "1" for row in rows):
        return None
    return (
        "This run is from an earlier release, which left `model`, `corpus`, `measure`, `unit` "
        "and a curve's `layer` empty. Select its cells by `table`, `row` and `column`."
    )


# What 0.2 stored of knockout's excess, which a model that knows no word can earn.
WITHDRAWN = {("knockout", "excess"), ("knockout", "shuffled"), ("leaderboard", "knockout")}
REWORDED = {
    "too few training units end a word in one place and not in another": LITTLE_WEIGHT,
    "after a gap, a decoder": "after a boundary position, a decoder",
    "as its vectors add": "as its hidden states add",
    "of the test gaps that this is about": "test cases of this kind",
    "fed other tokens": "given other tokens",
}
BY_SIZE = ("curve", "curvespread", "match", "series", "along")  # whose rows are sizes or steps


def reworded(notes: str) -> str:
    """In today's words, where a note has a mark or keeps a cell from bearing a verdict."""
    for old, new in REWORDED.items():
        notes = notes.replace(old, new)
    return notes


def cell_details(
    row: Row, layer: int | None, study: Study, scores: StudyScores
) -> dict[str, Any] | None:
    """What a lineage before format 4 lacks of a cell, read from its row; None if withdrawn."""
    if row["format"] == "1":
        raise WordprobeError("The cells of format 1 cannot be drawn. See its metrics/report.html.")
    table, model, corpus, params = row["table"], row["model"], row["corpus"], study.params
    if (table, row["column"]) in WITHDRAWN:
        return None
    part, _, key = row["row"].rpartition("/")
    if table == "data" or row["row"] == f"{model}/{corpus}":
        part, key = "", row["row"]
    labels = dict.fromkeys(("leaderboard", "pairs"), study.name(key) if model else NGRAMS)
    labels["baseline"] = params.task_name(model) if model in params.task else ""
    labels["knockout"] = " to ".join(dict.fromkeys(key.split("to")))
    probes = scores.probes.get(model, {})
    best_layers = probes[corpus].best_layers if corpus in probes else []
    if table == "ambiguous":
        best_layers = [scores.gaps[model][corpus].best_layer]
    # The notes were joined by semicolons, which some of those with a mark hold too.
    marked = "|".join(re.escape(note) for view in VIEWS for note in view.marks)
    return {
        "part": part,
        "row_label": labels.get(table, ""),
        "column_label": study.name(row["column"]) if table in ("pairs", "between") else "",
        "layer": layer,
        "best_layers": list(map(int, row["layer"].split())) if layer is None else [],
        "size": int(key) if table in BY_SIZE else None,
        "covers": row["interval_covers"].removeprefix(SAMPLE),
        "notes": re.findall(f"{marked}|[^; ][^;]*", reworded(row["note"])),
        "paper_row": paper_row(study, model) if table == "reprobe" else "",
        "is_chosen": layer in best_layers,
    }


# Before format 4, a command's folder had no run in it, but one of these files.
RESULT_FILES = {
    **{f"{kind}.json": kind for kind in ("attention", "gaps", "steering", "knockout")},
    "induced.json": "induce",
}
TAG_SCORES, INPUTS, CELLS = "scores.json", "probe_inputs.json", "cells.csv"
LOOSE_FILES = (*RESULT_FILES, TAG_SCORES, INPUTS, CELLS)


@dataclass
class LooseResults:
    """The folder of a command of an earlier release, with as much of a run as it recorded."""

    folder: Path
    results: dict[Origin, Stored] = field(default_factory=dict)
    scores: StudyScores | None = None
    label: str = ""
    text: dict[str, Any] = field(default_factory=dict)  # how the probes' files were read

    @classmethod
    def find(cls, folder: Path) -> "LooseResults | None":
        if not any((folder / name).is_file() for name in LOOSE_FILES):
            return None
        loose, model = cls(folder), "the model"
        if (folder / INPUTS).exists():
            inputs = json.loads((folder / INPUTS).read_bytes())
            loose.text, model = inputs["text"], inputs["model"]["name"]
        for name, kind in RESULT_FILES.items():
            if (folder / name).exists():
                origin = Origin(kind, model=BASE, corpus=OWN_CORPUS)
                loose.results[origin] = result = MEASURES[kind].result.load(folder / name)
                fed = getattr(result, "tokenization", None)
                loose.label = (
                    f"{loose.text.get('budget', 'One file')}. {fed.describe() if fed else ''}"
                )
                if isinstance(result, GapResult):
                    gaps, labels = {BASE: {OWN_CORPUS: result}}, {OWN_CORPUS: loose.label}
                    loose.scores = StudyScores(
                        model=model, probes={}, floors={}, labels=labels, gaps=gaps
                    )
        if (folder / TAG_SCORES).exists():
            loose.scores = scores = StudyScores.load(folder / TAG_SCORES)
            corpus, loose.label = next(iter(scores.labels.items()))
            loose.results[Origin("probe", model=BASE, corpus=OWN_CORPUS)] = scores.probes[BASE][
                corpus
            ]
            if corpus in scores.floors:
                loose.results[Origin("floors", corpus=OWN_CORPUS)] = scores.floors[corpus]
        if loose.scores and loose.text:
            loose.scores = loose.scores.model_copy(update={"doubts": {OWN_CORPUS: loose.doubts}})
        return loose

    @property
    def cells_file(self) -> Path | None:
        """`inspect` and `measure` kept their cells, and no results."""
        return self.folder / CELLS if (self.folder / CELLS).exists() else None

    @property
    def doubts(self) -> tuple[str, ...]:
        return tuple(self.text.get("doubts", ()))

    @property
    def sources(self) -> dict[str, str | None]:
        """The hash of each file that the probes were made from, by its path; "" for a list."""
        return {file["path"]: file["sha256"] for file in self.text.get("files", {}).values()}

    def values(self) -> dict[str, Any]:
        """The keys of params.yaml that are known. What 0.1 did not record has its default."""
        text, files = self.text, self.text.get("files", {"train": {}, "test": {}})
        how = {"format": text.get("format"), "encoding": text.get("encoding")}
        corpus = {split: {"path": file.get("path", "")} | how for split, file in files.items()}
        corpus["characters"] = {"test": text.get("max_chars")}
        name = self.scores.model if self.scores else "the model"
        return {
            "seed": text.get("seed", 0),
            "model": {"name": name},
            "corpus": {OWN_CORPUS: corpus},
        }

    def study(self, params: Params) -> Study:
        study = make_study(params, list(self.results), self.folder, kind=_LooseStudy)
        study.loaded, study.doubts, study.text = (
            dict(self.results),
            {OWN_CORPUS: self.doubts},
            self.label,
        )
        return study


class _LooseStudy(Study):
    """It has no summary of its corpus, but a line of text in place of its budgets."""

    text: str

    def label(self, cells: Iterable[Cell], with_feeding: bool = True) -> str:
        return self.text

    def in_full(self) -> dict[str, list[str]]:
        return {SIZES: [self.text]}

    def _budget(self, stage: Origin) -> Budget | None:
        return Budget(self.text, 0, "", getattr(self.loaded.get(stage), "tokenization", None))


def earlier_owner(
    folder: Path, command: str, intact: list[str], listed: Mapping[str, str]
) -> dict[str, str] | None:
    """Whose a folder of 0.2 is, which did not say so. Only those of two commands can be told."""
    if command == "compare":
        is_ours = all(name.startswith(("comparison.", "leaderboard_", "pairs_")) for name in listed)
        return {"command": command} if is_ours else None
    results = {
        "probe --readout gap": {"gaps.json"},
        "probe --readout tags": {layout.WEIGHTS_FILE, layout.CARD_FILE, TAG_SCORES},
    }
    if listed.keys() != {*results.get(command, ()), INPUTS, "scores.csv"} or INPUTS not in intact:
        return None
    inputs = json.loads((folder / INPUTS).read_bytes())
    files = {split: file["sha256"] for split, file in inputs["text"]["files"].items()}
    return {"command": command, "model": digest(inputs["model"]["sha256"]), "corpus": digest(files)}


def earlier_corpus_hashes(orders: Iterable[Iterable[Any]]) -> Iterator[str]:
    """0.3 told most folders' corpora by their words, in one of these orders of the sentences."""
    return (digest([sentence.words for sentence in sentences]) for sentences in orders)
