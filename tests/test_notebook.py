"""Probes, cells and figures as a notebook gets them, and the page that shows how."""

import ast
import csv
import hashlib
import json
import re
import shutil
from itertools import accumulate, compress, pairwise
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas
import pytest
import toy
from safetensors.numpy import load_file

import wordprobe
from wordprobe.api import mistakes
from wordprobe.corpora.copies import seen_in
from wordprobe.corpora.records import pool_of
from wordprobe.models.checkpoints import Checkpoint
from wordprobe.project.reading import _typed
from wordprobe.scores import saved
from wordprobe.scores.words import F1Counts

CORPUS = toy.sentences(150)
STORED = toy.ROOT / "tests/stored/format1"


def refused(message):
    return pytest.raises(wordprobe.WordprobeError, match=message)


def write_corpus(path, sentences=CORPUS):
    path.write_text(toy.as_words(sentences))
    return path


@pytest.fixture(scope="module")
def probes(tmp_path_factory, models):
    folder = tmp_path_factory.mktemp("notebook")
    corpus = write_corpus(folder / "corpus.txt")
    wordprobe.train_probes(corpus, out=folder / "probes", model=models["bert"], layers=[0, 2])
    return folder / "probes"


def f1_of(table):
    """Counted from the lists of words, which must then spell the whole text."""

    def spans(words):
        return set(pairwise(accumulate(map(len, words), initial=0)))

    pairs = [(spans(row.gold), spans(row.predicted)) for row in table.itertuples()]
    return 200 * sum(len(a & b) for a, b in pairs) / sum(len(a) + len(b) for a, b in pairs)


def texts_in(svg):
    return ["".join(node.itertext()) for node in ElementTree.fromstring(svg).findall(".//{*}text")]


def run_page(section, replacements):
    """Run each block as a notebook's cell. Returns the variables, and what the cells showed."""
    variables, shown = {"wordprobe": wordprobe}, []
    for block in re.findall(r"(?ms)^```python\n(.*?)^```", section):
        for old, new in replacements.items():
            block = block.replace(old, new)
        cell = ast.parse(block)
        last = cell.body.pop() if isinstance(cell.body[-1], ast.Expr) else None
        exec(ast.unparse(cell), variables)
        if last:
            shown.append(eval(ast.unparse(last), variables))
    return variables, shown


def pictures(shown):
    return [value._repr_svg_() for value in shown if hasattr(type(value), "_repr_svg_")]


def page_halves():
    return (toy.ROOT / "docs/notebook.md").read_text().split("## A project's results")


def test_the_page_runs_and_loads_its_model_once(models, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_corpus(Path("corpus.txt"))
    wordprobe.release_model()
    loads, load = [], Checkpoint.model
    monkeypatch.setattr(Checkpoint, "model", lambda *a, **k: loads.append(1) or load(*a, **k))
    page, several = page_halves()[0].split("## Several")
    made, shown = run_page(page, {"google-bert/bert-base-chinese": str(models["bert"])})
    assert len(loads) == 1
    assert made["sentences"] == [list(sentence.words) for sentence in CORPUS]
    assert made["f1"] == pytest.approx(made["scores"].query("best")["f1"].item())
    for title, svg in zip(
        ["baseline: n-gram tagger", "layer 3", "Head 3-4"], pictures(shown), strict=True
    ):
        assert title in texts_in(svg)
    _, shown = run_page(several, {"google-bert/bert-base-chinese": str(models["bert"])})
    assert shown[0].name == "gapbest/base/mine/bits_beyond_ngrams"


def test_each_kind_of_folder_has_its_figures(models, tmp_path):
    given = {"model": models["bert"], "max_chars": 1500}
    sentences = [sentence.words for sentence in CORPUS]
    wordprobe.train_probes(sentences, out=tmp_path / "gaps", layers=[1, 3], readout="gap", **given)
    assert "boundary probe with n-grams" in texts_in(wordprobe.figures(tmp_path / "gaps")["gaps"])
    wordprobe.measure_attention(sentences, tmp_path / "attention", **given)
    assert "head" in texts_in(wordprobe.figures(tmp_path / "attention")["heads"])


def test_the_page_runs_on_a_project(project, monkeypatch):
    monkeypatch.chdir(project.parent)
    project.rename("study")
    _, shown = run_page(page_halves()[1], {"pku": "toy"})
    assert shown[0].loc[2, "pos"] == float(toy.cells(Path("study"))["layers/pos/toy/2"]["value"])
    assert pictures(shown) == [Path("study/metrics/figures/layers_toy.svg").read_text()]


def test_probabilities_are_the_softmax_of_the_stored_weights(probes, models):
    text = "研究生喜欢图书馆"
    table = wordprobe.tag_characters(text, probes, layer=2)
    (vectors,) = wordprobe.encode(text, model=models["bert"], layers=[2])
    packed = load_file(probes / "probes.safetensors")["2"]
    odds = np.exp(vectors[0] @ packed[:-1] + packed[-1])
    np.testing.assert_allclose(table[list("BMES")], odds / odds.sum(1, keepdims=True), atol=1e-5)
    assert list(table["tag"]) == list(table[list("BMES")].idxmax(axis=1))


def test_tags_keep_their_places_and_give_the_words_of_segment(probes):
    lines = [" 图书 馆很大\n", "", "\t", "他们常常学习计算机" * 9]
    table = wordprobe.tag_characters(lines, probes)
    assert all(lines[row.sentence][row.position] == row.character for row in table.itertuples())
    words = table.groupby(["sentence", "word"])["character"].sum()
    assert list(words) == " ".join(wordprobe.segment(lines, probes)).split()
    empty = wordprobe.tag_characters([], probes)
    assert empty.empty and empty.dtypes.equals(table.dtypes)


def test_weights_are_hashed_once_but_a_changed_model_is_refused(
    probes, models, tmp_path, monkeypatch
):
    folder, hashed = shutil.copytree(models["bert"], tmp_path / "m"), []
    real = Checkpoint.weights_hash
    monkeypatch.setattr(Checkpoint, "weights_hash", lambda self: hashed.append(self) or real(self))
    for _ in range(2):
        wordprobe.tag_characters("猫", probes, model=folder)
    assert len(hashed) == 1
    toy.replace(folder / "config.json", '"gelu"', '"relu"')
    with refused("differs in its config"):
        wordprobe.tag_characters("猫", probes, model=folder)


@pytest.mark.parametrize("layer", [0, 2])
def test_errors_give_the_stored_f1(probes, layer):
    every = wordprobe.probe_errors(probes, layer=layer, include_correct=True)
    stored = pandas.read_csv(probes / "scores.csv", index_col="layer")["f1"][layer]
    assert f1_of(every) == pytest.approx(stored, abs=1e-4)
    in_pool = [list(s.words) for s in CORPUS if pool_of(s.text, 0) == "test"]
    assert sorted(every["gold"]) == sorted(in_pool)
    wrong = every[every["gold"] != every["predicted"]].reset_index(drop=True)
    assert 0 < len(wrong) < len(every) and wordprobe.probe_errors(probes, layer=layer).equals(wrong)
    assert list(wrong["missed"].map("".join).map(len)) == list(
        wrong["spurious"].map("".join).map(len)
    )


def test_errors_follow_the_settings_and_refuse_changed_files(models, tmp_path):
    train, out = write_corpus(tmp_path / "train"), tmp_path / "out"
    test = write_corpus(tmp_path / "test", toy.sentences(40, seed=1))
    settings = {"seed": 3, "max_chars": 500, "decoding": "strict", "dtype": "float32"}
    scores = wordprobe.train_probes(train, test, out, model=models["xlmr"], layers=[1], **settings)
    every = wordprobe.probe_errors(out, include_correct=True)
    words = every[["gold", "predicted", "missed", "spurious"]].map(len).sum()
    assert 100 * (1 - words["missed"] / words["gold"]) == pytest.approx(scores["recall"][0])
    precision = 100 * (1 - words["spurious"] / words["predicted"])
    assert precision == pytest.approx(scores["precision"][0])

    moved = test.rename(tmp_path / "moved")
    with refused("test, which .* is gone"):
        wordprobe.probe_errors(out)
    assert wordprobe.probe_errors(out, test=moved, include_correct=True).equals(every)
    with refused("does not give the test sentences"):
        wordprobe.probe_errors(out, test=train)
    write_corpus(train, CORPUS[1:])
    with refused("train has changed since"):
        wordprobe.probe_errors(out)
    toy.replace(out / "wordprobe-run/data/results/probe/base/own.json", '"strict"', '"boundary"')
    with refused("own.json is missing, or was edited"):
        wordprobe.probe_errors(out, test=moved)


def test_errors_refuse_probes_that_do_not_give_the_stored_scores(probes, tmp_path):
    out = shutil.copytree(probes, tmp_path / "out", ignore=shutil.ignore_patterns(".*"))
    card, layers = saved.ProbeCard.load(out / "probe.json"), saved.load_probes(out)
    saved.save_probes(out, card, {0: layers[2], 2: layers[0]})
    with refused("test sentences otherwise than it did"):
        wordprobe.probe_errors(out)


def test_a_turned_tie_gets_a_warning_with_both_scores(capsys):
    stored = F1Counts(twice_correct=[2] * 100, gold_and_predicted=[2] * 100)
    found = stored.model_copy(update={"twice_correct": [0] + [2] * 99})
    mistakes._require_stored_scores(found, stored, Path("probes"))
    assert "F1 is 99.000, and was 100.000" in capsys.readouterr().err


def test_an_output_without_its_inputs_needs_its_test_file(probes, tmp_path):
    out = shutil.copytree(
        probes, tmp_path / "out", ignore=shutil.ignore_patterns("probe_inputs*", "wordprobe-run")
    )
    with refused("earlier release"):
        wordprobe.probe_errors(out)
    test = write_corpus(tmp_path / "test", [s for s in CORPUS if pool_of(s.text, 0) == "test"])
    assert wordprobe.probe_errors(out, test=test).equals(wordprobe.probe_errors(probes))


def test_a_projects_errors_give_its_cell_and_refuse_changed_files(project):
    for model in ("pos", "base"):
        every = wordprobe.probe_errors(f"models/probes/{model}/toy", include_correct=True)
        stored = float(toy.cells(project)[f"reprobe/{model}/toy"]["value"])
        assert f1_of(every) == pytest.approx(stored, abs=1e-4)
    Path("toy.txt").write_text(toy.as_tagged(CORPUS))
    with refused("toy.txt has changed"):
        wordprobe.probe_errors("models/probes/base/toy")
    shutil.copyfile("data/prepared/probe/toy/dev.parquet", "data/prepared/probe/toy/test.parquet")
    with refused("probe/toy is missing, or has changed"):
        wordprobe.probe_errors("models/probes/base/toy")


@pytest.mark.parametrize("readout", ["tags", "gap"])
def test_one_file_is_split_and_its_hashes_are_recorded(models, tmp_path, cli, readout):
    corpus, out = write_corpus(tmp_path / "corpus"), tmp_path / "out"
    options = ("--model", models["bert"], "--layers", "1", "--seed", "2", "--readout", readout)
    output = cli("probe", corpus, "--out", out, *options)
    sizes = dict.fromkeys(("train", "dev", "test"), 0)
    pools = {s.text: pool_of(s.text, 2).replace("tuning", "train") for s in CORPUS}
    test = [text for text, pool in pools.items() if pool == "test"]
    seen = set(compress(test, seen_in(pools.keys() - set(test), test)))
    for sentence in (sentence for sentence in CORPUS if sentence.text not in seen):
        sizes[pools[sentence.text]] += len(sentence)
    assert "{train:,} / {dev:,} / {test:,} train / dev / test".format(**sizes) in output

    def sha256(path):
        return hashlib.sha256(path.read_bytes()).hexdigest()

    inputs = json.loads((out / "probe_inputs.json").read_text())
    assert inputs["format"] == 1
    assert inputs["text"]["files"] == {"train": {"path": str(corpus), "sha256": sha256(corpus)}}
    assert inputs["model"]["sha256"] == {p.name: sha256(p) for p in models["bert"].iterdir()}
    if readout == "gap":
        (out / "probe.json").unlink()  # as 0.2 left it
        with refused("its release kept no boundary probes"):
            wordprobe.probe_errors(out)


@pytest.mark.parametrize("files", [(), ("--train", "a"), ("a", "--test", "b"), ("--test", "b")])
def test_probe_takes_one_file_or_two(cli, files):
    assert "either one FILE" in cli("probe", *files, "--out", "out", status=2)


def test_a_folder_given_in_the_place_of_test_is_refused(tmp_path):
    with refused("probes is missing"):
        wordprobe.train_probes([sentence.words for sentence in CORPUS], tmp_path / "probes")


def test_cells_are_the_sheets_with_types(project, capsys):
    cells = wordprobe.read_cells()
    with Path("metrics/cells.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert list(cells.index) == [row["cell"] for row in rows]
    for name in ("value", "low", "high", "paper"):
        np.testing.assert_array_equal(cells[name], [float(row[name] or "nan") for row in rows])
    assert cells.dtypes[["layer", "head", "column"]].tolist() == ["Int64", "Int64", "str"]
    cell = cells.loc["layers/base/toy/0"]
    assert cell[["layer", "layers", "column", "model"]].tolist() == [0, (0,), "0", "base"]
    assert cell[["head", "paper"]].isna().all() and "stale" not in capsys.readouterr().err

    toy.edit_params(project, {"probe.c": 0.5})
    assert wordprobe.read_cells("metrics").equals(cells)
    assert "is stale: the parameter probe.c has changed" in capsys.readouterr().err
    toy.replace("metrics/cells.csv", "toy,", "toy ,")
    toy.replace("metrics/figures/layers_toy.svg", "layer", "level")
    for read in (wordprobe.read_cells, wordprobe.figures):
        with refused("was edited"):
            read()
    assert wordprobe.read_cells("HEAD").equals(cells)


@pytest.mark.parametrize(("written", "layer"), [("7 8", None), ("7 7", 7), ("", None)])
def test_seeds_that_disagree_have_no_one_layer(written, layer):
    typed = _typed({"layer": written, "head": ""})
    assert (typed["layer"], " ".join(map(str, typed["layers"]))) == (layer, written)


def test_a_records_cells_are_read_unless_it_was_edited(tmp_path):
    record = shutil.copytree(toy.RELEASED_RECORDS / "xlmr", tmp_path / "record")
    stored = float(toy.cells(record)["probe/pku/4"]["value"])
    assert wordprobe.read_cells(record)["value"]["probe/pku/4"] == stored
    toy.replace(record / "metrics/cells.csv", str(stored), "99")
    with refused("not as it was published"):
        wordprobe.read_cells(record)


def test_a_project_and_an_output_in_format_1_open(models, tmp_path, capsys):
    root = toy.released_project(tmp_path / "released", models, 1)
    cells = wordprobe.read_cells(root)
    assert "earlier release" in capsys.readouterr().err
    assert cells["model"].isna().all() and cells.dtypes["model"] == "str"
    assert cells["value"]["reprobe/pos/toy"] == float(toy.cells(root)["reprobe/pos/toy"]["value"])
    assert "layers_toy" in wordprobe.figures(root)
    toy.replace(root / "metrics/figures/layers_toy.svg", "layer", "level")
    with refused("figures was edited"):
        wordprobe.figures(root)
    out = shutil.copytree(STORED / "out", tmp_path / "out")
    assert "baseline: n-gram tagger" in texts_in(wordprobe.figures(out)["layers"])
    assert "floor/own/ngram" in wordprobe.read_cells(out).index


def test_a_figure_says_when_its_scores_bear_no_verdict(models, tmp_path):
    corpus = write_corpus(tmp_path / "corpus", CORPUS[:50])
    wordprobe.train_probes(corpus, out=tmp_path / "metrics", model=models["xlmr"], layers=[1, 2])
    texts = texts_in(wordprobe.figures(tmp_path / "metrics")["layers"])
    assert "too few for an interval" in " ".join(texts) and "baseline: place in token" in texts
    assert "as good as the best" not in texts
