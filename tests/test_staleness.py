"""No change of params.yaml passes for current, and `--recompute` passes only what it confirms."""

import copy
import json
import shutil
from contextlib import suppress
from pathlib import Path

import pytest
import toy

import wordprobe
from wordprobe.project import verifying
from wordprobe.report.study import Cell
from wordprobe.runs.params import load_params, parse_params
from wordprobe.scores.intervals import Estimate
from wordprobe.scores.scores import Unit

WITHOUT_EFFECT = ("compute.", "tracking.", "corpus.other.")  # the last is in no list
OTHER_VALUES = [
    *(20, 0.25, "x", "a" * 64, [2], [1], [0.5], ["x"], ["gaps"], ["floors"], [], {"x": "y"}, {}),
    *("bfloat16", "float32", "own", "equations", "strict", "paper", "word", "words", "qa"),
    *("tagging", "constant", "cuda", "toy", "other.txt", ["other.txt"], ["toy", "other"]),
]
# A key that cannot change alone, and what must change with it.
REMOTE = {"sha256": "a" * 64, "path": None, "url": "http://127.0.0.1/x"}
COMPANIONS = {
    "url": REMOTE,
    "query_variable": REMOTE | {"query_variable": "WORDPROBE_X"},
    "package": {"sha256": "a" * 64},
    "epochs": {"steps": None},
    "series": {"step": 5},
    "step": {"series": "x"},
    "recipe": {"c_choices": []},
    "dev_from": {"dev_from": "tail", "test": "other.txt", "train": "other.txt"},
}
NAMED = {
    "model": ["decoder"],
    "measures": [{"mine": {"code": "mine.py"}}, ["attention"]],
    "surprisal": [{"toy": {}}],
    "more_measures": [{"pos": ["attention"]}],
}


def leaves(values, path=()):
    is_sources = isinstance(values, list) and values and isinstance(values[0], dict)
    if values and (isinstance(values, dict) or is_sources):
        for key, value in enumerate(values) if is_sources else values.items():
            yield from leaves(value, (*path, key))
    else:
        yield path, values


def changed(values, path, old):
    """Valid parameters in which this key has another value, if there are any."""
    near = [not old] if isinstance(old, bool) else [old + 1] if isinstance(old, int) else []
    for companions in ({}, COMPANIONS.get(path[-1], {})):
        for new in (*near, *OTHER_VALUES, *NAMED.get(path[-1], [])):
            parent = other = copy.deepcopy(values)
            for key in path[:-1]:
                parent = parent[key]
            parent.update({path[-1]: new} | companions)
            with suppress(wordprobe.WordprobeError):
                if parent[path[-1]] != old and parse_params(other) != parse_params(values):
                    return other
    return None


@pytest.fixture
def study(whole_study, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(whole_study, tmp_path / "study"))
    return Path.cwd()


@pytest.mark.slow
def test_every_key_makes_the_run_stale_or_changes_no_result(study):
    def passes(values):
        Path("params.yaml").write_text(json.dumps(values))
        try:
            return wordprobe.verify().ok
        except wordprobe.WordprobeError as error:  # a file is not the one that its key now names
            assert "SHA-256" in str(error) or "is missing" in str(error)
            return False

    Path("mine.py").touch()
    values, passing, fixed = json.loads(load_params().model_dump_json()), set(), set()
    assert passes(values)
    keys = {".".join(map(str, path)): (path, old) for path, old in leaves(values)}
    for key, (path, old) in keys.items():
        if (other := changed(values, path, old)) is None:
            fixed.add(key)
        elif passes(other):
            passing.add(key)
    assert passing == {key for key in keys if key.startswith(WITHOUT_EFFECT)}
    # Each of these is refused in this study, since another key needs it as it is.
    assert {key.rpartition(".")[2] for key in fixed} <= {"shared", "store", "corpus", "raw"}


@pytest.mark.parametrize("key", ["erasure", "induce"])
def test_an_analysis_that_never_ran_is_stale(project, key):
    toy.edit_params(project, {key: {"toy": {}}})
    assert wordprobe.verify().stale == [f"report: the parameter {key} has changed"]


def test_swapped_models_of_a_series_are_stale(study):
    models = json.loads(load_params().model_dump_json())["further_models"]
    toy.edit_params(study, {"further_models": models})
    assert wordprobe.verify()
    order = ("decoder", "late", "early")
    toy.edit_params(study, {"further_models": {name: models[name] for name in order}})
    assert wordprobe.verify().stale
    models["early"]["step"], models["late"]["step"] = 2, 1
    toy.edit_params(study, {"further_models": models})
    assert wordprobe.verify().stale


@pytest.mark.parametrize(
    ("unit", "stored", "remade", "given", "cause"),
    [
        (Unit.CHANGE, (0.4, 0.2, 0.6), (0.43, 0.22, 0.64), None, None),
        (Unit.CHANGE, (0.4, 0.2, 0.6), (-0.4, -0.6, -0.2), None, "gives -0.4"),
        (Unit.CHANGE, (0.4, 0.2, 0.6), (0.6, 0.4, 0.8), None, "gives 0.6"),
        (Unit.CHANGE, (0.4, 0.2, 0.6), (0.4, 0.2, 0.6), 1, "cannot tell"),
        (Unit.CHANGE, (0.2, 0.01, 0.4), (0.18, -0.01, 0.38), None, "rules out zero"),
        (Unit.CHANGE, (0.01, -0.2, 0.2), (-0.01, -0.22, 0.18), None, None),
        (Unit.PERCENT, (80, 76, 84), (80.8, 76.8, 84.8), None, None),
        (Unit.PERCENT, (80, 79.5, 80.5), (80.8, 80.3, 81.3), None, "gives 80.8"),
        (Unit.RATIO, (0.5, 0.25, 1), (0.5833, 0.25, 1), None, "gives 0.5833"),
        (Unit.COUNT, (2, 1, 9), (3, 1, 9), None, "gives 3"),
    ],
)
def test_the_tolerance_suits_the_cell(reproduced, monkeypatch, unit, stored, remade, given, cause):
    """Both numbers are put in, so that no seed decides which case this is."""
    name, keys = "shift/pos/all", ("value", "low", "high")
    monkeypatch.chdir(reproduced[0])
    rows = toy.cells(Path())
    rows[name] |= dict(zip(keys, map(str, stored), strict=True))
    place = dict(zip(("table", "row", "column"), name.split("/"), strict=True))
    estimate = Estimate(**dict(zip(keys, remade, strict=True)))
    cell = Cell(**place, measure="", unit=unit, estimate=estimate, origins=())
    monkeypatch.setattr(verifying, "read_rows", lambda _: rows)
    monkeypatch.setattr(verifying, "_check_project", lambda *_: ({}, []))
    monkeypatch.setattr(verifying, "recompute_cell", lambda *_: cell)
    found = wordprobe.verify(name, recompute=True, tolerance=given)
    assert [cause in failure for failure in found.failures] == ([True] if cause else [])
