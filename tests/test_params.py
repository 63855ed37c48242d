"""params.yaml, the presets, and our reading of dvc.yaml."""

from itertools import product
from typing import get_args

import pytest
import toy
from dvc.repo import Repo
from dvc.utils.hydra import apply_overrides
from dvc.utils.serialize import load_yaml

import wordprobe
from wordprobe.layout import TEMPLATES
from wordprobe.project.pipeline import Project
from wordprobe.project.starting import PROJECT_FILES, Preset, preset_text
from wordprobe.project.verifying import POINTS_TOLERANCE, TUNING_MAGNIFIES
from wordprobe.runs.params import load_params, parse_params, parse_yaml, read_yaml


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    monkeypatch.chdir(wordprobe.init_project(tmp_path))
    return tmp_path


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("probe.decodng", "strict", "probe.decodng: unknown key; did you mean `decoding`?"),
        ("probe.c", "high", "probe.c: Input should be a valid number"),
        ("seed", True, "seed: Input should be a valid integer"),
        ("corpora", "pku", "corpora: Input should be a valid tuple"),
        ("corpora", ["pku", "msr"], "corpora: 'msr' is not under `corpus`"),
        ("tasks", ["pos", "pos"], "tasks: 'pos' is listed twice"),
        ("tasks", ["a; rm b"], "tasks.0: String should match"),
        ("features.store", False, "features.store: false serves only"),
        ("task.pos.training.epochs", 1, "task.pos.training: give either `steps` or `epochs`"),
        ("corpus.pku.train.shared", False, "corpus.pku and task.pos read the same file"),
        ("model", {"name": "x"}, "model.trust_remote_code: dvc.yaml needs this key"),
        ("corpus.pku.train", {"url": "http://me:hush@127.0.0.1/a", "sha256": "a" * 64}, "netrc"),
    ],
)
def test_a_mistake_gets_one_message_with_its_key(fresh, cli, key, value, message):
    toy.edit_params(fresh, {key: value})
    output = cli("check", status=2)
    assert message in output
    assert output.count("\n") == 1 and "hush" not in output


def test_yaml_is_read_as_dvc_reads_it(tmp_path):
    (tmp_path / "p.yaml").write_text(
        "a: [1e-3, 2.0E+1, no, on, true, 010, 20_000, ~, 1-270, 2020-1, 1:30, .5, '3']\n"
        "b: &b {c: 1}\nd: {<<: *b, e: }\n"
    )
    assert repr(read_yaml(tmp_path / "p.yaml")) == repr(load_yaml(tmp_path / "p.yaml"))


@pytest.mark.parametrize("between", ["b: 2", "<<: {b: 2}"])
def test_a_repeated_key_is_refused(tmp_path, between):
    (tmp_path / "p.yaml").write_text(f"a: 1\n{between}\na: 3\n")
    with pytest.raises(wordprobe.WordprobeError, match="line 3: the key `a` is given twice"):
        read_yaml(tmp_path / "p.yaml")


def test_a_few_near_ties_cannot_take_the_default_accuracy_out_of_tolerance():
    near_ties = 4
    reviews = load_params(TEMPLATES / "presets/quick.yaml").task["sentiment"].data.dev_examples
    assert 100 * near_ties / reviews < POINTS_TOLERANCE * TUNING_MAGNIFIES


@pytest.mark.parametrize("preset", ["quick", "open", "paper", "survey-japanese"])
def test_dvc_accepts_each_preset(fresh, preset):
    wordprobe.use_preset(preset)
    toy.edit_params(fresh, {"controls": ["random", "ablate_best"]} if preset == "open" else {})
    with Repo(str(fresh)) as repo:
        repo.index.check_graph()
        assert {stage.addressing for stage in repo.index.stages} == Project.to_run().pipeline.keys()


def leaves(value, key=""):
    if not value or not isinstance(value, dict | list):
        return {key[1:]: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: v for name, item in items for k, v in leaves(item, f"{key}.{name}").items()}


@pytest.mark.parametrize("preset", get_args(Preset))
@pytest.mark.slow
def test_an_override_changes_its_key_and_no_other(preset, tmp_path):
    """Keys go in batches, by the bits of their numbers, so that each two are parted both ways."""
    text, path = preset_text(preset), tmp_path / "params.yaml"
    before = leaves(parse_yaml(text, preset))
    # Hydra's grammar has no way to write a key with a slash in it.
    keys = [key for key in before if not key.startswith("model.revisions.")]
    for bit, chosen in product(range(len(keys).bit_length()), (0, 1)):
        changes = {key: f"new{n}" for n, key in enumerate(keys) if n >> bit & 1 == chosen}
        path.write_text(text)
        apply_overrides(path, [f"{key}={value}" for key, value in changes.items()])
        assert leaves(read_yaml(path)) == before | changes


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("stamps/corpus/", "stamps/corpora/"),
        ("stamps/code/features", "stamps/code/probe"),
        ("stage measures", "stage mesures"),
        ("provenance/measures/", "provenance/mesures/"),
    ],
)
def test_a_pipeline_that_would_watch_nothing_is_refused(fresh, cli, old, new):
    toy.replace("dvc.yaml", old, new)
    assert "its stages were changed. Run `wordprobe upgrade`" in cli("stage", "check", status=2)
    cli("upgrade")
    cli("stage", "check")


def test_the_checkout_runs_the_packaged_pipeline():
    for name, source in PROJECT_FILES.items():
        assert (toy.ROOT / name).read_text().startswith((TEMPLATES / source).read_text()), name


def test_one_message_lists_all_missing_licensed_corpora(fresh, cli):
    cli("preset", "paper")
    output = cli("stage", "check", status=2)
    assert all(name in output for name in ("LDC2016T13", "LDC2005T01", "LDC2011T03", "LDC2004T05"))
    free = ["pku", "msr"]
    toy.edit_params(fresh, {"corpora": free, "reprobe": free, "tasks": ["cmnli"]})
    cli("stage", "check")


def test_switching_preset_keeps_an_edited_file(fresh, cli):
    toy.edit_params(fresh, {"seed": 7})
    cli("preset", "open")
    assert read_yaml(fresh / "params.yaml.1.bak")["seed"] == 7
    assert len(load_params().corpora) == 5
    assert "exists already" in cli("init", fresh, status=2)


def test_ctb9s_splits_share_no_file():
    corpus = parse_params(parse_yaml(preset_text("paper"), "paper")).corpus["ctb9"]
    ranges = [part.split("-") for source in corpus.sources for part in source.files.split(",")]
    numbers = [n for ends in ranges for n in range(int(ends[0]), int(ends[-1]) + 1)]
    assert len(numbers) == len(set(numbers)) and {301, 7013} <= set(numbers)
