"""Reading `params.yaml` as DVC reads it, with one clear message for what is wrong."""

from collections.abc import Iterator
from copy import deepcopy
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar, cast

from pydantic import ValidationError, create_model
from ruamel.yaml import YAML
from ruamel.yaml.composer import Composer
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from wordprobe import layout
from wordprobe.analyses.listing import ANALYSES, STAGE_KINDS
from wordprobe.config import Params
from wordprobe.errors import WordprobeError, line_error
from wordprobe.settings import Settings

S = TypeVar("S", bound=Settings)
# An analysis comes first, since it may add to a key that all share, as tuning does to `task`.
ALL_KEYS: Any = (*(analysis.keys for analysis in ANALYSES if analysis.keys), Params)
ALL_PARAMS = cast(type[Params], create_model("AllParams", __base__=ALL_KEYS))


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
    """Read a file with DVC's own parser: YAML 1.2, where `1e-3` is a number and `no` a word."""
    try:
        content = deepcopy(_parsed(path.read_text("utf-8-sig")))
    except FileNotFoundError:
        raise WordprobeError(
            f"There is no {path} here. Run this in a project, or make one with `wordprobe init`."
        ) from None
    except UnicodeError:
        raise WordprobeError(f"{path} is not UTF-8, which DVC needs. Save it as UTF-8.") from None
    except MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise line_error(str(path), line, f"{error.problem}. Mend the YAML there.") from None
    except (YAMLError, ValueError) as error:
        raise WordprobeError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(content, dict):
        raise WordprobeError(f"{path} should hold keys and their values.")
    return content


def load_params(path: Path = layout.PARAMS) -> Params:
    return parse_params(read_yaml(path), f"{path}: ")


def parse_params(values: dict[str, Any], where: str = "") -> Params:
    params = validated(ALL_PARAMS, values, where)
    for check in (Params.problems, _skip_problems, *(analysis.problems for analysis in ANALYSES)):
        for problem in check(params):
            raise WordprobeError(f"{where}{problem}")
    return params


def _skip_problems(params: Params) -> Iterator[str]:
    optional = [name for name, kind in STAGE_KINDS.items() if kind.can_be_skipped]
    for name in params.skip:
        if name not in optional:
            yield f"skip: '{name}' is not one of {', '.join(optional)}"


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
