"""Further models, their leaderboard, and the comparison of studies."""

import csv
import json
import re
import shutil
from contextlib import chdir
from itertools import combinations
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import toy
import transformers
from sklearn.metrics import f1_score

import wordprobe
from wordprobe.corpora.prepared import Corpus
from wordprobe.keys import Gaps
from wordprobe.project.pipeline import Project
from wordprobe.project.runner import run_stage
from wordprobe.runs.params import load_params
from wordprobe.runs.provenance import Lineage
from wordprobe.scores.intervals import Estimate
from wordprobe.scores.paired import differences, rank
from wordprobe.scores.results import GapResult

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("many_models")]

HOSTILE = "=1+<b>猫</b> & 100%_"
RANKED = ["base", "xlmr", "gpt2", "late"]


def variant(source, folder, depth=None, noise=0.0):
    """The model of `source`, cut to `depth` or moved away from its weights."""
    import torch

    shutil.copytree(source, folder)
    config = transformers.AutoConfig.from_pretrained(source)
    config.num_hidden_layers = depth or config.num_hidden_layers
    model = getattr(transformers, config.architectures[0]).from_pretrained(source, config=config)
    torch.manual_seed(0)
    for weight in model.parameters():
        weight.data += noise * torch.randn_like(weight)
    model.save_pretrained(folder)
    return str(folder)


def further_models(models, folder):
    steps = {"early": 0, "middle": 10, "late": 20}
    return {
        "xlmr": {"name": variant(models["xlmr"], folder / "x", depth=2), "display_name": HOSTILE},
        "gpt2": {"name": variant(models["gpt2"], folder / "g", depth=1), "tokens": "characters"},
        **{
            name: {"name": variant(models["bert"], folder / name, noise=step / 100)}
            | {"series": "drift", "step": step, "tuned_from_base": step != 10}
            for name, step in steps.items()
        },
    }


def make_study(root, models, further):
    small = {"gaps.curve": {"sizes": [], "ngram_sizes": []}, "knockout.characters": 300}
    small["gaps.c_choices"] = list(Gaps().c_choices)  # as the commands have it
    small["corpus.toy.characters"] = {"train": 150}  # with more, n-grams leave no bit to save
    changes = {"tasks": [], "skip": ["attention", "floors"], "further_models": further}
    return toy.make_project(root, models["bert"], **changes, **small)


@pytest.fixture(scope="module", autouse=True)
def every_model_has_a_rank():
    """These models know nothing. That they then get no rank is tested in test_earned.py."""
    with (
        mock.patch("wordprobe.report.shared.MIN_TRAINING", 0),
        mock.patch("wordprobe.views.leaderboard.shortfall", lambda _: None),
    ):
        yield


@pytest.fixture(scope="module")
def made(tmp_path_factory, models):
    folder = tmp_path_factory.mktemp("many")
    root = make_study(folder / "study", models, further_models(models, folder))
    toy.run_here(root)
    return root


@pytest.fixture
def study(made, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(made, tmp_path / "study"))
    return Path.cwd()


def value(cells, cell):
    return float(cells[cell]["value"])


def bits_by_sentence(model):
    result = GapResult.load(Path(f"data/results/measures/{model}/toy/gaps.json"))
    return np.array(result.full.layers[result.best_layer].with_ngrams.bits), np.array(result.gaps)


def test_a_further_model_scores_as_it_does_alone(study, tmp_path):
    cells, splits = toy.cells(study), Corpus.load(Path(), "toy").splits
    for split, sentences in splits.items():
        (tmp_path / split).write_text(toy.as_words(sentences))
    for model in ("xlmr", "early"):
        alone = wordprobe.train_probes(
            *(tmp_path / name for name in ("train", "test", model)),
            dev=tmp_path / "dev",
            model=f"models/_wordprobe/{model}",
            readout="gap",
        )
        found = [value(cells, f"gaps/{model}/toy/{layer}/bits") for layer in alone["layer"]]
        assert found == pytest.approx(alone["bits"].tolist(), abs=1e-3)
    assert "gpt2" in cells["leaderboard/toy/gpt2/f1"]["model"]
    assert (
        "one token per character after the start token"
        in cells["leaderboard/toy/gpt2/f1"]["budget"]
    )
    assert [path.name for path in Path("data/features").iterdir()] == ["base"]
    assert not list(Path(".wordprobe").rglob("*.safetensors"))


def test_the_leaderboard_by_hand(study):
    cells = toy.cells(study)
    bits = {model: bits_by_sentence(model) for model in RANKED}
    means = {model: total.sum() / gaps.sum() for model, (total, gaps) in bits.items()}
    order = sorted(means, key=means.get)
    rows = [row["row"] for row in cells.values() if row["table"] == "leaderboard"]
    assert list(dict.fromkeys(rows)) == [f"toy/{model}" for model in [*order, "ngrams"]]
    assert [value(cells, f"leaderboard/toy/{model}/rank") for model in order] == [1, 2, 3, 4]
    random = np.random.default_rng(0)
    for first, second in combinations(RANKED, 2):
        pair, gaps = cells[f"pairs/toy/{first}/{second}"], bits[first][1]
        assert float(pair["value"]) == pytest.approx(means[first] - means[second], abs=1e-4)
        draws = random.integers(len(gaps), size=(2000, len(gaps)))
        error = ((bits[first][0] - bits[second][0])[draws].sum(1) / gaps[draws].sum(1)).std()
        margin = (float(pair["high"]) - float(pair["low"])) / 2
        assert 2 * error - 1e-4 < margin  # wider than one pair's would be
        if first == "xlmr" and second == "gpt2":
            assert margin < 4 * error


def test_the_tokenizers_agreement_with_words(study):
    tokenizer = transformers.AutoTokenizer.from_pretrained("models/_wordprobe/xlmr")
    gold, guessed = set(), set()
    for number, sentence in enumerate(Corpus.load(Path(), "toy").test):
        gold |= {(number, span.start, span.end) for span in sentence.word_spans()}
        found = tokenizer(sentence.text, add_special_tokens=False, return_offsets_mapping=True)
        pieces = zip(found.tokens(), found["offset_mapping"], strict=True)
        guessed |= {(number, *offsets) for token, offsets in pieces if token != "▁"}
    spans = list(gold | guessed)
    expected = f1_score([s in gold for s in spans], [s in guessed for s in spans])
    found = value(toy.cells(study), "leaderboard/toy/xlmr/tokenizer_f1")
    assert found == pytest.approx(100 * expected, abs=1e-3)


def test_the_range_of_ranks():
    clear, unclear = Estimate(value=-2, low=-3, high=-1), Estimate(value=-1, low=-2, high=1)
    pairs = {("a", "b"): unclear, ("a", "c"): clear, ("b", "c"): Estimate(value=1)}
    found = [tuple(rank(name, pairs).model_dump().values()) for name in "abc"]
    assert found == [(1, 1, 2), (3, 1, 3), (2, 2, 3)]


def test_a_series_and_a_tuned_model(study):
    cells = toy.cells(study)
    for step, model in ((0, "base"), (10, "middle"), (20, "late")):
        expected = value(cells, f"gapbest/{model}/toy/f1")
        assert value(cells, f"series/drift/toy/{step}/f1") == expected
    assert value(cells, "reprobe/early/delta") == value(cells, "shift/early/all") == 0
    change = value(cells, "reprobe/late/toy") - value(cells, "reprobe/base/toy")
    assert value(cells, "reprobe/late/delta") == pytest.approx(change, abs=2e-4) != 0
    assert "tuned elsewhere" in cells["reprobe/late/delta"]["note"]
    assert "reprobe/middle/delta" not in cells
    assert "tuned elsewhere" in cells["gapbest/late/toy/bits_with_ngrams"]["note"]
    assert not wordprobe.probe_errors("models/probes/late/toy").empty
    assert Path("metrics/figures/series.pdf").read_bytes().startswith(b"%PDF")
    assert (
        "No verdict on late, which was tuned elsewhere." in Path("metrics/report.html").read_text()
    )


@pytest.mark.slow
def test_a_series_of_unlike_models_is_marked(study, cli):
    toy.edit_params(study, {"further_models.xlmr.series": "drift", "further_models.xlmr.step": 5})
    toy.run_here(study)
    marked = {cell for cell, row in toy.cells(study).items() if "another model" in row["note"]}
    assert {cell.rpartition("/")[0] for cell in marked} == {"series/drift/toy/5", "onset/drift"}
    toy.edit_params(study, {"further_models.xlmr.tuned_from_base": True})
    assert "it has 2 layers, and the base model 3" in cli("check", status=2)


def test_each_cell_leads_to_its_own_model(study):
    params, lineage = load_params(), Lineage.load(Path("metrics/lineage.json"))
    trace = wordprobe.trace_cell("leaderboard/toy/xlmr/f1")
    assert trace["model"] == params.further_models["xlmr"].name
    assert "model.safetensors" in trace["stages"]["further_snapshot@xlmr"]["sources"]
    assert len(wordprobe.trace_cell("leaderboard/toy/gpt2/rank")["model"].split("; ")) == 4
    metrics = [(row["fingerprint"], lineage.cells[c].metric) for c, row in toy.cells(study).items()]
    shared = {metric for _, metric in metrics if metrics.count((_, metric)) > 1}
    assert all(metric.startswith("f1/layer_") for metric in shared)  # Table 3 repeats Figure 5
    for cell in ("base/tags_f1", "base/steering", "ngrams/f1_with_ngrams", "late/rank"):
        assert wordprobe.verify(f"leaderboard/toy/{cell}")
    assert wordprobe.verify("leaderboard/toy/gpt2/depth", recompute=True)


def test_a_changed_folder_or_label_is_stale(study):
    shutil.copytree(load_params().further_models["gpt2"].name, "mine")
    toy.edit_params(study, {"further_models.gpt2.name": "mine"})
    toy.run_here(study, "check")
    for stage in Project.load().pipeline.values():
        if "gpt2" in stage.command.split() or stage.kind == "report":
            run_stage(Project.load(), stage)
    assert wordprobe.verify()
    toy.replace("mine/config.json", "1e-05", "0.1")
    (cause,) = wordprobe.verify("leaderboard/toy/gpt2/f1").failures
    assert "config.json of gpt2 has changed" in cause
    assert wordprobe.verify("leaderboard/toy/xlmr/f1")
    toy.edit_params(study, {"further_models.late.step": 5})
    assert not wordprobe.verify("series/drift/toy/20/f1")


def test_analyses_are_left_out(study):
    tables = {row["table"] for row in toy.cells(study).values()}
    assert not tables & {"attention", "heads", "margin"} and "knockout" in tables
    assert wordprobe.plan().empty
    toy.edit_params(study, {"skip": ["attention"]})
    assert wordprobe.plan()["stage"].tolist() == ["measures@toy"]


def test_display_names_stay_text(study, tmp_path):
    latex = Path("metrics/tables/leaderboard_toy.tex").read_text()
    assert r"=1+\textless{}b\textgreater{}猫\textless{}/b\textgreater{} \& 100\%\_} & " in latex
    assert "one token per character after the start token" in latex
    assert "<b>猫" not in Path("metrics/report.html").read_text()


@pytest.mark.parametrize(
    ("key", "setting", "message"),
    [
        ("further_models.pos", {"name": "x"}, "further_models.pos: this name is a task's"),
        ("further_models.base", {"name": "x"}, "further_models.base: this name is a task's, or is"),
        ("further_models.late.step", 10, "the series drift has step 10 twice"),
        ("further_models.late.step", None, "give both `series` and `step`"),
        ("further_models.late.display_name", "gpt2", "two models are shown as 'gpt2'"),
        ("skip", ["prob"], "'prob' is not one of"),
        ("controls", ["random"], "the controls need attention"),
    ],
)
def test_a_mistake_is_named(study, cli, key, setting, message):
    toy.edit_params(study, {key: setting})
    assert message in cli("stage", "report", status=2)


def sheet(out):
    with (out / "comparison.csv").open() as file:
        return {(r["model"], r["measure"], r["versus"]): r for r in csv.DictReader(file)}


def probe_files(study, out, model="models/_wordprobe/base", **options):
    for split, sentences in Corpus.load(study, "toy").splits.items():
        (study / split).write_text(toy.as_words(sentences))
    options = {"dev": "dev", "readout": "gap"} | options
    wordprobe.train_probes(options.pop("train", "train"), "test", out, model=model, **options)
    return out


def test_compare_gives_the_studys_own_table(study, tmp_path, capsys):
    record = wordprobe.publish(tmp_path / "record")
    capsys.readouterr()
    wordprobe.compare([".", record], out=tmp_path / "out")
    assert "Warning" not in capsys.readouterr().err
    rows, cells = sheet(tmp_path / "out"), toy.cells(study)
    for column in ("bits_with_ngrams", "tags_f1", "tokenizer_f1", "depth"):
        ours = cells[f"leaderboard/toy/xlmr/{column}"]
        theirs = rows[f"'{HOSTILE} ({record})", column, ""]
        assert [ours[k] for k in ("value", "low", "high")] == [
            theirs[k] for k in ("value", "low", "high")
        ]
    assert rows["gpt2 (.)", "difference_in_bits", f"gpt2 ({record})"]["high"] == "0"
    assert "<b>猫" not in (tmp_path / "out/comparison.html").read_text()
    assert (tmp_path / "out/leaderboard_toy.tex").exists()


def test_compare_warns_of_what_differs_besides_the_weights(study, capsys):
    def compared(*folders):
        capsys.readouterr()
        wordprobe.compare(folders, out="out")
        pairs = [row for row in sheet(Path("out")).values() if row["versus"]]
        return re.findall(r"Warning: On [^,]+, (.{16})", capsys.readouterr().err), pairs

    first = probe_files(study, "first")
    warnings, (pair,) = compared(
        first, probe_files(study, "other_weights", "models/_wordprobe/late")
    )
    assert not warnings and pair["low"]

    # The same weights and no unknown character, but two characters have changed places.
    tokenizer = Path(shutil.copytree("models/_wordprobe/base", "swapped"), "tokenizer.json")
    settings = json.loads(tokenizer.read_text())
    vocabulary = settings["model"]["vocab"]
    vocabulary["猫"], vocabulary["书"] = vocabulary["书"], vocabulary["猫"]
    tokenizer.write_text(json.dumps(settings))
    assert compared(first, probe_files(study, "fed", "swapped"))[0] == ["the tokenization"]

    Path("fewer").write_text("".join(Path("train").read_text().splitlines(keepends=True)[1:]))
    warnings, (pair,) = compared(first, probe_files(study, "sample", train="fewer"))
    assert warnings == ["the training sam"] and pair["value"] and not pair["low"]
    assert ("n-grams alone", "f1_with_ngrams", "") not in sheet(Path("out"))
    assert compared(first, probe_files(study, "tags", readout="tags")) == (["the probes diffe"], [])

    warnings, pairs = compared(first, probe_files(study, "shorter", max_chars=900))
    assert len(warnings) == 2 and not pairs
    assert len(list(Path("out").glob("leaderboard_*.tex"))) == 2
    assert not list(Path("out").glob("pairs_*"))


def test_a_released_record_stands_beside_a_new_model(study, tmp_path):
    with chdir(toy.RELEASED_RECORDS):
        wordprobe.compare(["mbert", "xlmr", study], out=tmp_path / "out")
    rows, published = sheet(tmp_path / "out"), toy.cells(toy.RELEASED_RECORDS / "xlmr")
    assert (
        rows["xlm-roberta-base", "tags_f1", ""]["value"] == published["reprobe/base/pku"]["value"]
    )
    assert "no rank, as it has no boundary probe" in rows["xlm-roberta-base", "rank", ""]["note"]
    assert "tokenization differs" in rows["xlm-roberta-base", "rank", ""]["warning"]


@pytest.mark.slow
def test_dvc_computes_only_the_model_that_is_added(tmp_path, models):
    root = make_study(
        tmp_path / "study", models, {"gpt2": further_models(models, tmp_path)["gpt2"]}
    )
    toy.edit_params(root, {"skip": ["attention", "floors", "steering", "knockout"]})
    toy.edit_params(root, {"corpus.toy.characters.train": 500})
    toy.shell(root, "dvc", "repro")
    before = toy.cells(root)
    toy.edit_params(root, {"further_models.wordpiece": {"name": str(models["wordpiece"])}})
    toy.edit_params(root, {"further_models.gpt2.display_name": "A decoder"})
    ran = toy.computed(toy.shell(root, "dvc", "repro"))
    cells = toy.cells(root)
    assert cells["leaderboard/toy/gpt2/f1"] == before["leaderboard/toy/gpt2/f1"]
    with chdir(root):
        assert ran == {"further_snapshot@wordpiece", "further_measures@wordpiece"}
        toy.shell(root, "wordprobe", "verify")  # in its own process, as the ranks were made
        for cell in (c for c, row in cells.items() if row["table"] in ("leaderboard", "pairs")):
            trace = wordprobe.trace_cell(cell)
            assert trace["model"] and "prepare_corpus@toy" in trace["stages"]


def test_a_pairs_interval_covers_the_choice_of_layer(study):
    """A second layer ties with the best on dev, and costs a tenth of a bit more on test."""
    result = GapResult.load(Path("data/results/measures/base/toy/gaps.json"))
    best = result.full.layers[result.best_layer]
    ours = best.with_ngrams
    rival = ours.model_copy(
        update={
            "bits": (np.array(ours.bits) + 0.1 * np.array(result.gaps)).tolist(),
            "dev_bits": ours.dev_bits + 1e-9,
            "dev_sums": ours.dev_sums[::-1],
        }
    )

    def with_layers(layers):
        full = result.full.model_copy(update={"layers": layers})
        return result.model_copy(update={"full": full, "best_layer": 1})

    tied = with_layers({1: best, 2: best.model_copy(update={"with_ngrams": rival})})
    (found,) = differences({"tied": tied, "sure": with_layers({1: best})}).values()
    assert found.value == 0 and found.low <= 0 and found.high >= 0.0999
