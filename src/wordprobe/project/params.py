"""Reading `params.yaml` as DVC reads it, with one clear message for what is wrong."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from copy import deepcopy
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.composer import Composer
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from wordprobe import layout
from wordprobe.corpora.settings import Source
from wordprobe.errors import WordprobeError, line_error
from wordprobe.keys import BASE, CAN_BE_LISTED, CAN_BE_SKIPPED, RESERVED, ROWS, Params
from wordprobe.project.kinds import ALWAYS_RUN, KINDS
from wordprobe.settings import Settings
from wordprobe.views.listing import VIEWS

S = TypeVar("S", bound=Settings)


class _UniqueKeys(Composer):
    """ruamel's own check passes over any mapping that has a `<<`."""

    def compose_mapping_node(self, anchor: Any) -> Any:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                problem = f"the key `{key.value}` is given twice"
                raise MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(str(key.value))
        return node


@lru_cache(maxsize=8)  # the parser is slow, and a command reads each file several times
def _parsed(text: str) -> Any:
    parser = YAML(typ="safe", pure=True)
    parser.Composer = _UniqueKeys
    return parser.load(text)


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        return parse_yaml(path.read_text("utf-8-sig"), str(path))
    except FileNotFoundError:
        raise WordprobeError(
            f"There is no {path} here. Run this in a project, or make one with `wordprobe init`."
        ) from None
    except UnicodeError:
        raise WordprobeError(f"{path} is not UTF-8, which DVC needs. Save it as UTF-8.") from None


def parse_yaml(text: str, name: str) -> dict[str, Any]:
    """With DVC's own parser: YAML 1.2, where `1e-3` is a number and `no` a word."""
    try:
        content = deepcopy(_parsed(text))
    except MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise line_error(name, line, f"{error.problem}. Mend the YAML there.") from None
    except (YAMLError, ValueError) as error:
        raise WordprobeError(f"{name} is not valid YAML: {error}") from None
    if not isinstance(content, dict):
        raise WordprobeError(f"{name} should hold keys and their values.")
    return content


def load_params(path: Path = layout.PARAMS) -> Params:
    return parse_params(read_yaml(path), f"{path}: ")


def parse_params(values: dict[str, Any], where: str = "") -> Params:
    params = validated(Params, values, where)
    for check in (_text_problems, _model_problems, _measure_problems, _probe_problems):
        for problem in check(params):
            raise WordprobeError(f"{where}{problem}")
    return params


def validated(kind: type[S], values: dict[str, Any], where: str = "") -> S:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        # A misspelt key is also a missing one, and the misspelling is the better clue.
        first = min(error.errors(), key=lambda item: item["type"] != "extra_forbidden")
        key = ".".join(str(part) for part in first["loc"] if part != "[key]")
        problem = first["msg"].removeprefix("Value error, ")
        if first["type"] == "extra_forbidden":
            close = get_close_matches(str(first["loc"][-1]), _known_keys(), n=1)
            problem = f"unknown key; did you mean `{close[0]}`?" if close else "unknown key"
        raise WordprobeError(f"{where}{key}{': ' if key else ''}{problem}") from None


def _known_keys() -> set[str]:
    kinds = [Settings]
    for kind in kinds:
        kinds += kind.__subclasses__()
    return {key for kind in kinds for key in kind.model_fields}


def _text_problems(params: Params) -> Iterator[str]:
    yield from _list_problems("corpora", params.corpora, "corpus", params.corpus)
    yield from _list_problems("tasks", params.tasks, "task", params.task)
    for key in ("reprobe", "erasure", "induce"):
        yield from _list_problems(key, list(getattr(params, key)), "corpora", params.corpora)
    for home, defined in (("corpus", params.corpus), ("task", params.task)):
        for name in sorted(RESERVED & defined.keys()):
            yield f"{home}.{name}: this name is reserved; choose another"
    for corpus_name, corpus in params.corpus.items():
        for task_name, task in params.task.items():
            if _meet_unshared(corpus.sources, task.data.sources):
                yield (
                    f"corpus.{corpus_name} and task.{task_name} read the same file; set "
                    "`shared: true` on that source in both, so that they share no sentence"
                )


def _model_problems(params: Params) -> Iterator[str]:
    models = params.further_models
    for name in sorted(models.keys() & (RESERVED | ROWS | params.task.keys())):
        yield f"further_models.{name}: this name is a task's, or is reserved; choose another"
    places = Counter((model.series, model.step) for model in models.values() if model.series)
    for (name, step), count in places.items():
        if count > 1:
            yield f"further_models: the series {name} has step {step} twice"
    for label, count in Counter(map(params.display_name, [BASE, *models])).items():
        if count > 1:
            yield f"further_models: two models are shown as '{label}'; set another `display_name`"
    yield from _list_problems("controls", params.controls, "controls", params.controls)
    if params.controls and params.ablation.corpus not in params.corpora:
        first = params.corpora[0]
        yield (
            f"ablation.corpus: '{params.ablation.corpus}' is not under `corpora`. Set it to "
            f"{first}, or add `-S ablation.corpus={first}` to the experiment"
        )
    tunable = [BASE, *models, *(name for name in params.controls if params.runs(name) == 1)]
    for name in params.tasks:
        if params.task[name].model not in tunable:
            yield (
                f"task.{name}.model: '{params.task[name].model}' is not one of "
                f"{', '.join(tunable)}. To tune a tuned model, or one draw of a control, copy it "
                f"out of {layout.CHECKPOINTS}, and name the copy under `further_models`"
            )


def _measure_problems(params: Params) -> Iterator[str]:
    for name in params.skip:
        if name not in CAN_BE_SKIPPED:
            yield f"skip: '{name}' is not one of {', '.join(CAN_BE_SKIPPED)}"
    if params.controls and "attention" in params.skip:
        yield "skip: the controls need attention, which ranks the heads. Take it out of `skip`"
    if params.further_models and "gaps" in params.skip:
        yield "skip: further models are ranked by the gap probe. Take gaps out of `skip`"
    tables = {table.name for view in VIEWS for table in view.tables}
    for name in sorted(params.measures.keys() & {*KINDS, *ALWAYS_RUN, *tables, "model"}):
        yield f"measures.{name}: wordprobe has a stage or a table of this name; choose another"
    for name in params.more_measures.keys() - {*params.tasks, *params.controls}:
        yield f"more_measures: '{name}' is not under `tasks` or `controls`"
    lists = {f"further_models.{name}.measures": name for name in params.further_models}
    lists |= {f"more_measures.{name}": name for name in params.more_measures}
    known = [*CAN_BE_LISTED, *params.measures]
    for key, model in lists.items():
        for name in params.listed_measures(model):
            if name not in known:
                yield f"{key}: '{name}' is not one of {', '.join(known)}"


def _probe_problems(params: Params) -> Iterator[str]:
    probe, layer, dumped = params.probe, params.gaps.curve.layer, params.features.layers
    if layer is not None and dumped and layer not in dumped:
        yield f"gaps.curve.layer: {layer} is not in `features.layers`. Add it there, or set null"
    if probe.c_choices and probe.recipe == "paper":
        yield "probe.c_choices: the recipe `paper` has no c. Set it to [], or use `converged`"
    solves = probe.recipe == "converged" or probe.selectivity or probe.description_length
    if solves and not params.features.store:
        yield (
            "features.store: false serves only `probe.recipe: paper` without selectivity "
            "or description length, because a solver needs too many passes"
        )


def _list_problems(
    key: str, names: Sequence[str], home: str, known: Collection[str]
) -> Iterator[str]:
    """What is wrong with the list at `key`, whose names must stand under `home`."""
    for name in names:
        if name not in known:
            yield f"{key}: '{name}' is not under `{home}`, which has: {', '.join(known)}"
        if names.count(name) > 1:
            yield f"{key}: '{name}' is listed twice"


def _meet_unshared(first: tuple[Source, ...], second: tuple[Source, ...]) -> bool:
    return any(
        (a.url, a.path, a.member, a.files) == (b.url, b.path, b.member, b.files)
        and not (a.shared and b.shared)
        for a in first
        for b in second
    )
