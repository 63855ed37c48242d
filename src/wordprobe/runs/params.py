"""Reading `params.yaml` as DVC reads it, with one clear message for what is wrong."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from copy import deepcopy
from functools import lru_cache
from pathlib import Path
from types import GenericAlias
from typing import Any

from pydantic import create_model
from ruamel.yaml import YAML
from ruamel.yaml.composer import Composer
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from wordprobe import layout
from wordprobe.corpora.settings import Source
from wordprobe.errors import WordprobeError, line_error
from wordprobe.keys import BASE, RESERVED, ROWS, Params, entry_of, is_found_checkpoint
from wordprobe.runs.kinds import KINDS, loading, measures_of
from wordprobe.settings import Name, validated
from wordprobe.views.listing import MEASURES, VIEWS

# No measure of a user's may have the name of a kind of job, a stage, a view or a table.
TAKEN_NAMES = {
    *(*KINDS, *MEASURES, "check", "starts", "measures", "report", "track", "model"),
    *(table.name for view in VIEWS for table in view.tables),
}


def _measure_keys() -> Iterator[tuple[str, Any]]:
    """A key for each measure that has settings. One that is off by default has them by corpus."""
    for name, measure in MEASURES.items():
        if (kind := measure.settings) and name not in Params.model_fields:
            by_corpus: tuple[Any, Any] = GenericAlias(dict, (Name, kind)), {}
            yield name, by_corpus if measure.default_for == "none" else (kind, kind())


AllParams: type[Params] = create_model("AllParams", __base__=Params, **dict(_measure_keys()))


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
    return checked(validated(AllParams, values, where), where)


def checked(params: Params, where: str = "") -> Params:
    """Return `params`, unless its keys contradict each other."""
    for check in (
        _text_problems,
        _model_problems,
        _measure_problems,
        _corpus_problems,
        _probe_problems,
    ):
        if problem := next(check(params), None):
            raise WordprobeError(f"{where}{problem}")
    return params


def _text_problems(params: Params) -> Iterator[str]:
    yield from _list_problems("corpora", params.corpora, "corpus", params.corpus)
    yield from _list_problems("tasks", params.tasks, "task", params.task)
    for key in ("reprobe", *(n for n, m in MEASURES.items() if m.default_for == "none")):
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
    for name in sorted(set(map(entry_of, models)) & (RESERVED | ROWS | params.task.keys())):
        yield f"further_models.{name}: this name is a task's, or is reserved; choose another"
    if not params.model.name:
        yield from _baseless_problems(params)
    places = Counter((model.series, model.step) for model in models.values() if model.series)
    for (name, step), count in places.items():
        if count > 1:
            yield f"further_models: the series {name} has step {step} twice"
    for label, count in Counter(map(params.display_name, params.given_models())).items():
        if count > 1:
            yield f"further_models: two models are shown as '{label}'; set another `display_name`"
    yield from _list_problems("controls", params.controls, "controls", params.controls)
    if params.controls and params.ablation.corpus not in params.corpora:
        first = params.corpora[0]
        yield (
            f"ablation.corpus: '{params.ablation.corpus}' is not under `corpora`. Set it to "
            f"{first}, or add `-S ablation.corpus={first}` to the experiment"
        )
    tunable = [name for name in params.given_models() if not is_found_checkpoint(name)]
    tunable += [name for name in params.controls if params.runs(name) == 1]
    for name in params.tasks:
        if params.task[name].model in tunable and loading(params, name).precision == "float16":
            yield f"task.{name}: float16 cannot be tuned. Set `precision` to bfloat16 or float32"
        if params.task[name].model not in tunable:
            yield (
                f"task.{name}.model: '{params.task[name].model}' is not one of "
                f"{', '.join(tunable)}. To tune a tuned model, or one draw of a control, copy it "
                f"out of {layout.CHECKPOINTS}, and name the copy under `further_models`"
            )


def _baseless_problems(params: Params) -> Iterator[str]:
    if not params.further_models:
        yield "model.name: give a model here, or some under `further_models`"
    needing = {"controls": params.controls} | {
        f"further_models.{entry_of(name)}.tuned_from_base": model.tuned_from_base
        for name, model in params.further_models.items()
    }
    needing |= {f"task.{name}": params.task[name].model == BASE for name in params.tasks}
    for key in filter(needing.get, needing):
        yield f"{key}: this needs a base model. Give one as `model.name`"


def _measure_problems(params: Params) -> Iterator[str]:
    by_default = [name for name, measure in MEASURES.items() if measure.default_for != "none"]
    for name in params.skip:
        if name not in by_default:
            yield f"skip: '{name}' is not one of {', '.join(by_default)}"
    if params.controls and "attention" in params.skip:
        yield "skip: the controls need attention, which ranks the heads. Take it out of `skip`"
    if (params.controls or (params.tasks and params.reprobe)) and "probe" in params.skip:
        yield "skip: tuned and control models are compared by the probe. Take it out of `skip`"
    for name in sorted(params.measures.keys() & TAKEN_NAMES):
        yield f"measures.{name}: wordprobe has a stage or a table of this name; choose another"
    for name in params.more_measures.keys() - {*params.tasks, *params.controls}:
        yield f"more_measures: '{name}' is not under `tasks` or `controls`"
    lists = {f"further_models.{name}.measures": name for name in params.further_models}
    lists |= {f"more_measures.{name}": name for name in params.more_measures}
    known = [n for n, m in MEASURES.items() if m.uses != "no model" and n != "probe"]
    known += params.measures
    for key, model in lists.items():
        for name in params.listed_measures(model):
            if name not in known:
                yield f"{key}: '{name}' is not one of {', '.join(known)}"


def _corpus_problems(params: Params) -> Iterator[str]:
    """A corpus must have the parts that its measures read."""
    for name in params.corpora:
        keys, models = params.corpus[name], (*params.given_models(), *params.more_measures)
        kinds = (kind for model in models for kind in measures_of(params, model, name))
        for measure in (MEASURES[kind] for kind in kinds if kind in MEASURES):
            if "train" in measure.reads and not keys.train:
                yield f"corpus.{name}: {measure.name} needs `train`. Give it, or skip that measure"
            if "raw" in measure.reads and keys.raw:
                yield f"corpus.{name}.raw: {measure.name} reads the corpus's own text. Leave it out"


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
