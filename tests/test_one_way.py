"""A command, a function and a stage are one job, for any measure on any model."""

import json
from functools import partial
from pathlib import Path
from unittest import mock

import frozen
import pandas
import pytest
import torch
import toy
import transformers

import wordprobe
from wordprobe.keys import Gaps

pytestmark = pytest.mark.xdist_group("one_way")

SPLITS = {"train": (60, 0), "dev": (12, 1), "test": (40, 2)}
WHOLE = {"characters": None}
ERASURE = {"layers": [2], "characters": {"train": 400}}
GAPS = {"curve": {"sizes": [], "ngram_sizes": []}}


@pytest.fixture(scope="module")
def study(tmp_path_factory, models):
    """Every measure on the base model, some on a decoder, and that decoder tuned."""
    root, training = (
        tmp_path_factory.mktemp("one_way"),
        {"steps": 2, "batch_size": 4, "learning_rate": 0.01},
    )
    task = {
        "kind": "tagging",
        "data": {"train": "toy.txt", "dev_examples": 10},
        "training": training,
    }
    changes = {
        "corpus": {"own": {split: split for split in SPLITS}},
        **{"corpora": ["own"], "reprobe": ["own"], "tasks": ["pos"], "repeats": 2},
        "task": {"pos": task | {"model": "decoder"}},
        **{
            "attention.characters": None,
            "knockout.characters": None,
            "steering": {},
            "gaps.c_choices": list(Gaps().c_choices),
            "gaps.curve": GAPS["curve"],
        },
        **{"erasure": {"own": ERASURE}, "induce": {"own": WHOLE}},
        "measures": {"pos_probe": {"code": "pos_probe.py"}},
        "further_models": {
            "decoder": {
                "name": str(models["gpt2"]),
                "tokens": "characters",
                "measures": ["attention", "induce", "erasure", "pos_probe"],
            }
        },
        "more_measures": {"pos": ["attention", "gaps", "pos_probe"]},
    }
    toy.make_project(root, models["bert"], **changes)
    (root / "pos_probe.py").write_text(toy.blocks("own-measure.md", "python")[0])
    for split, (count, seed) in SPLITS.items():
        (root / split).write_text(toy.as_tagged(frozen.noisy(count, seed)))
    toy.run_here(root)
    return root


@pytest.fixture
def cells(study, monkeypatch):
    monkeypatch.chdir(study)
    return wordprobe.read_cells()


def numbers(cells, ids):
    return cells.loc[list(ids), ["value", "low", "high"]].to_numpy().ravel()


def both_ways(cli, out, name, command, function, **flags):
    """The table of a command, which must be that of its function."""
    words = [word for key, value in flags.items() for word in (f"--{key}", value)]
    cli(*command, *words, "--out", out / "command")
    table, written = (
        function(out=out / "function", **flags),
        pandas.read_csv(out / "command" / name),
    )
    assert written.equals(pandas.read_csv(out / "function" / name)) and len(table) == len(written)
    return table


@pytest.mark.parametrize(
    ("measure", "settings"),
    [
        *((name, {}) for name in ("attention", "probe", "floors", "steering", "pos_probe.py")),
        *{"gaps": GAPS, "knockout": WHOLE, "erasure": ERASURE, "induce": WHOLE}.items(),
    ],
)
def test_any_measure_gives_the_cells_of_its_stage(cells, models, tmp_path, cli, measure, settings):
    def function(**flags):
        return wordprobe.run_measure(measure, "train", settings=settings, **flags)

    command = ("measure", measure, "train", "--settings", json.dumps(settings))
    flags = {"dev": "dev", "test": "test", "model": models["bert"]}
    table = both_ways(cli, tmp_path, "cells.csv", command, function, **flags)
    assert table["value"].notna().sum() >= 2
    assert numbers(table, table.index) == pytest.approx(
        numbers(cells, table.index), abs=1e-4, nan_ok=True
    )


@pytest.mark.parametrize(
    ("name", "kind", "part"), [("base", "bert", "own"), ("decoder", "gpt2", "decoder/own")]
)
def test_each_command_gives_the_numbers_of_its_stage(
    cells, models, tmp_path, cli, name, kind, part
):
    def table(file, command, function, **flags):
        return both_ways(
            cli,
            tmp_path / command[0] / flags.get("readout", ""),
            file,
            command,
            function,
            model=models[kind],
            tokens="characters",
            **flags,
        )

    def assert_same(rows, value, ids, cells=cells):
        assert rows[[value, "low", "high"]].to_numpy().ravel() == pytest.approx(
            numbers(cells, ids), abs=1e-3, nan_ok=True
        )

    heads = table(
        "heads.csv", ("attention", "train"), partial(wordprobe.measure_attention, "train")
    )
    best = heads.loc[heads.query("pattern == 'prev'").groupby("layer")["percent"].idxmax()]
    ids = [f"attention/{part}/{layer}/prev" for layer in best["layer"]]
    assert best["percent"].tolist() == pytest.approx(cells["value"][ids].tolist(), abs=1e-3)
    # The sentences are drawn in the order of a corpus that is one file.
    alone = wordprobe.run_measure(
        "attention", "train", tmp_path / "alone", model=models[kind], tokens="characters"
    )
    assert_same(best, "percent", (f"attention/own/{layer}/prev" for layer in best["layer"]), alone)
    files = {split: split for split in SPLITS}
    for readout, ids in {
        "tags": f"layers/{name}/own/{{}}",
        "gap": f"gaps/{name}/own/{{}}/f1",
    }.items():
        scores = table("scores.csv", ("probe",), wordprobe.train_probes, readout=readout, **files)
        assert_same(scores, "f1", map(ids.format, scores["layer"]))
    induced = table(
        "scores.csv",
        ("induce", "test"),
        partial(wordprobe.induce_words, "test"),
        dev="dev",
        raw="train",
    )
    assert_same(induced, "f1", (f"induced/{name}/own/{method}/f1" for method in induced["method"]))
    effects = table("steering.csv", ("steer",), wordprobe.steer, train="train", test="test")
    # The command sets a tenth aside for dev, as a study without a source for that does.
    alone = wordprobe.run_measure(
        "steering",
        "train",
        tmp_path / "steered",
        test="test",
        model=models[kind],
        tokens="characters",
    )
    assert_same(
        effects, "effect", (f"steering/base/own/{layer}" for layer in effects["layer"]), alone
    )
    if name == "base":
        cut = table("knockout.csv", ("knockout", "test"), partial(wordprobe.knock_out, "test"))
        within = cut[["within", "within_low", "within_high"]].set_axis(
            ["within", "low", "high"], axis=1
        )
        assert_same(within, "within", (f"knockout/base/own/{n}to{n}/within" for n in (1, 2, 3)))


def test_a_decoder_starts_with_a_token_unless_told_not_to(models, tmp_path, cli):
    tokenizer = transformers.AutoTokenizer.from_pretrained(models["gpt2"])
    network, ids = (
        transformers.AutoModel.from_pretrained(models["gpt2"]),
        tokenizer("猫")["input_ids"],
    )
    for start_token, before in ((True, [tokenizer.bos_token_id]), (False, [])):
        (found,) = wordprobe.encode("猫", model=models["gpt2"], layers=[3], start_token=start_token)
        expected = network(torch.tensor([before + ids])).last_hidden_state[0, -1].detach()
        assert found[0, 0] == pytest.approx(expected.numpy(), abs=1e-4)
    (tmp_path / "f").write_text(toy.as_words(toy.sentences(60)))
    command = (
        "probe",
        tmp_path / "f",
        "--model",
        models["gpt2"],
        "--layers",
        1,
        "--out",
        tmp_path / "out",
    )
    assert "start token" not in cli(*command, "--no-start-token")
    assert list(wordprobe.segment(["猫"], tmp_path / "out")) == ["猫"]  # fed as in training
    assert "after the start token <|endoftext|>" in cli(*command)
    with pytest.raises(wordprobe.WordprobeError, match="was fit after a start token"):
        wordprobe.segment(["猫"], tmp_path / "out", start_token=False)


def test_a_further_model_is_tuned_and_shifted_from_itself(cells, models):
    config = transformers.AutoConfig.from_pretrained("models/_wordprobe/pos")
    value = cells["value"]
    assert (
        config.model_type == "gpt2"
        and "after the start token <|endoftext|>" in cells.loc["layers/pos/own/1", "budget"]
    )
    for layer in (1, 2, 3):
        change = value[f"layers/pos/own/{layer}"] - value[f"layers/decoder/own/{layer}"]
        assert value[f"shift/pos/{layer}"] == pytest.approx(change, abs=2e-4)
    change = value["reprobe/pos/own"] - value["reprobe/decoder/own"]
    assert (
        value["reprobe/pos/delta"] == pytest.approx(change, abs=2e-4)
        and value["shift/pos/all"] != 0
    )
    assert "spread/pos/all" in value and "tagging (pos) in decoder" in toy.page(Path())
    assert wordprobe.trace_cell("shift/pos/all")["model"] == str(models["gpt2"])
    assert wordprobe.verify() and wordprobe.verify("attention/pos/own/2/prev", recompute=True)


def test_a_listed_measure_is_that_models_own(cells, tmp_path):
    heads = wordprobe.measure_attention(
        "train", tmp_path, model="models/_wordprobe/pos", tokens="characters"
    )
    tuned = cells.loc["heads/pos/own/prev/best"]
    assert tuned["value"] == pytest.approx(
        heads.query("pattern == 'prev'")["percent"].max(), abs=1e-3
    )
    assert tuned["value"] != cells.loc["heads/decoder/own/prev/best", "value"]
    assert tuned["model"] == "pos" and "of the first seed" in tuned["note"]
    assert cells.loc["erasure/decoder/own/2/tags", "unit"] == "change in bits per unit of tokens"
    assert {
        "gaps/pos/own/1/bits",
        "pos_probe/pos/own/1/gain",
        "pos_probe/decoder/own/1/gain",
    } <= set(cells.index)
    assert not cells.index.str.startswith(("knockout/pos", "erasure/pos")).any()
    assert {"heads_decoder-own", "pos_probe_base-own"} <= wordprobe.figures().keys()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"task.pos.model": "mood"}, "task.pos.model: 'mood' is not one of base"),
        ({"more_measures": {"ner": ["gaps"]}}, "'ner' is not under `tasks` or `controls`"),
        (
            {"further_models": {"x": {"name": "x", "measures": ["atention"]}}},
            "'atention' is not one of tokens",
        ),
        ({"measures": {"shift": {"code": "toy.py"}}}, "has a stage or a table of this name"),
        ({"measures": {"mine": {"code": "gone.py"}}}, "there is no gone.py"),
    ],
)
def test_a_wrong_name_is_refused(models, tmp_path, monkeypatch, cli, change, message):
    monkeypatch.chdir(toy.make_project(tmp_path, models["bert"], **change))
    assert message in cli("stage", "check", status=2)


def test_reading_another_study_leaves_the_working_directory_alone(study, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with mock.patch("os.chdir", side_effect=AssertionError):
        assert wordprobe.verify("floor/own/ngram", recompute=True, study=study)
        assert len(wordprobe.read_cells(study)) and wordprobe.figures(study / "metrics")
        assert wordprobe.trace_cell("probe/own/1", study=study)["stale"] == []
        assert len(wordprobe.probe_errors(study / "models/probes/base/own"))
        wordprobe.init_project("new")
