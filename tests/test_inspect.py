"""A first answer with no project, and models and sentences that are in memory."""

import copy
import io
import json
import re
import shlex
import sys
from contextlib import redirect_stderr
from xml.etree import ElementTree

import numpy as np
import pandas
import peft
import pyarrow
import pytest
import torch
import toy
import transformers

import wordprobe
from wordprobe import WordprobeError

pytestmark = pytest.mark.xdist_group("inspect")
SENTENCES = [list(sentence.words) for sentence in toy.sentences(260)]
NUMBERS = ["value", "low", "high"]
HEADS = {"bert": transformers.AutoModelForPreTraining, "gpt2": transformers.AutoModelForCausalLM}


def pair(models, kind):
    folder = models[kind]
    return HEADS[kind].from_pretrained(folder), transformers.AutoTokenizer.from_pretrained(folder)


def state(network, tokenizer):
    modules = [
        (m.training, len(m._forward_hooks), len(m._forward_pre_hooks), sorted(vars(m)))
        for m in network.modules()
    ]
    weights = [
        (w.data_ptr(), w.requires_grad, w.tolist(), None if w.grad is None else w.grad.tolist())
        for w in network.parameters()
    ]
    config = network.config.to_dict(), network.config._attn_implementation
    return (
        modules,
        weights,
        config,
        tokenizer.backend_tokenizer.to_str(),
        torch.get_rng_state().tolist(),
    )


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    file = tmp_path_factory.mktemp("inspect") / "my corpus.txt"
    file.write_text("".join(" ".join(words) + "\n" for words in SENTENCES))
    return file


@pytest.fixture(scope="module")
def first(corpus, models):
    wordprobe.inspect_model(models["bert"], corpus, corpus.with_name("first"), max_chars=900)
    return corpus.with_name("first")


def test_each_answer_is_printed_before_the_next_measure_starts(corpus, models, capsys):
    with redirect_stderr(sys.stdout):
        wordprobe.inspect_model(models["bert"], corpus, max_chars=600)
    said = capsys.readouterr().out
    steps = ["align with words", "`gaps`", "where words end\\?", "`probe`", "which layers"]
    steps += ["`steering`", "affect its predictions", "`new_words`", "learn a new word from"]
    assert re.findall("|".join(steps), said) == [step.replace("\\", "") for step in steps]


@pytest.mark.slow
def test_the_command_answers_briefly_and_its_last_line_makes_the_same_study(
    corpus, models, tmp_path, cli
):
    flags = ("--also", models["gpt2"], "--max-chars", 900, "--seed", 3)
    said = cli("inspect", models["bert"], corpus, "--out", tmp_path / "out", *flags)
    questions = [
        "tokens align with words",
        "know where words end",
        "which layers",
        "affect its predictions",
        "knows words best",
    ]
    places = [said.index(question) for question in questions]
    assert places == sorted(places) and len(said.splitlines()) < 40 and "bert: `steering`." in said
    assert all(said.count(question) == 1 for question in questions)
    command = re.search("wordprobe (init DIR .*)", said)[1].replace("DIR", str(tmp_path / "study"))
    cli(*shlex.split(command))
    toy.run_here(tmp_path / "study")
    found, tracked = (pandas.read_csv(tmp_path / f / "cells.csv") for f in ("out", "study/metrics"))
    assert "leaderboard/own/gpt2/rank" in set(found["cell"])
    columns = found.columns.drop("fingerprint")
    pandas.testing.assert_frame_equal(found[columns], tracked[columns])


@pytest.mark.parametrize("kind", HEADS)
@pytest.mark.slow
def test_an_object_in_training_gives_its_folders_cells_and_is_unchanged(corpus, models, kind):
    network, tokenizer = pair(models, kind)
    network.train()(torch.tensor([[5, 6, 7]]))[0].sum().backward()
    network.get_input_embeddings().requires_grad_(False)
    before = state(network, tokenizer)
    found = wordprobe.inspect_model((network, tokenizer), SENTENCES, max_chars=900)
    heads = wordprobe.measure_attention(SENTENCES[:9], model=(network, tokenizer))
    assert state(network, tokenizer) == before
    saved = wordprobe.inspect_model(models[kind], corpus, max_chars=900)
    assert kind == "gpt2" or saved["value"].notna()["steering/base/own/all"]
    pandas.testing.assert_frame_equal(found[NUMBERS], saved[NUMBERS], atol=1e-3)
    expected = wordprobe.measure_attention(SENTENCES[:9], model=models[kind])
    pandas.testing.assert_frame_equal(heads, expected, atol=1e-4)


def test_an_object_is_used_as_it_is_with_its_hooks_and_adapter(models):
    network, tokenizer = pair(models, "bert")
    (plain,) = wordprobe.encode("看书", model=(network, tokenizer))
    with network.bert.encoder.layer[0].output.register_forward_hook(lambda _, __, out: 2 * out):
        (hooked,) = wordprobe.encode("看书", model=(network, tokenizer))
    np.testing.assert_allclose(hooked[1], 2 * plain[1], atol=1e-5)
    settings = peft.LoraConfig(target_modules=["query"], init_lora_weights=False)
    adapted = torch.nn.DataParallel(peft.get_peft_model(network, settings).eval())
    expected = network.bert(**tokenizer("看书", return_tensors="pt"))[0][0, 1:-1].detach()
    (found,) = wordprobe.encode("看书", model=(adapted, tokenizer))
    np.testing.assert_allclose(found[3], expected, atol=1e-5)
    assert not np.allclose(found[3], plain[3], atol=1e-3)


def test_probes_know_their_weights_in_memory_and_in_files(first, models, tmp_path):
    model, out = pair(models, "bert"), tmp_path / "probes"
    wordprobe.train_probes(SENTENCES, out=out, model=model, layers=[1])
    for probes in (first, out):
        cut = [
            list(wordprobe.segment(["他们看书"], probes, model=m)) for m in (model, models["bert"])
        ]
        assert cut[0] == cut[1]
    assert len(wordprobe.probe_errors(out, model=model, test=SENTENCES))
    with pytest.raises(WordprobeError, match="fit to a model in memory"):
        wordprobe.segment(["猫"], out)
    model[0].bert.encoder.layer[2].output.dense.weight.data[0, 0] += 1e-3
    for probes in (first, out):
        with pytest.raises(WordprobeError, match="differs in its weights"):
            wordprobe.segment(["猫"], probes, model=model)
    with pytest.raises(WordprobeError, match="results for another model"):
        wordprobe.train_probes(SENTENCES, out=out, model=model, layers=[1])


@pytest.mark.parametrize(
    "convert",
    [
        copy.copy,
        lambda lists: pandas.Series([" ".join(words) for words in lists], range(9, 9 + len(lists))),
        lambda lists: pandas.Series([np.array(words) for words in lists]),
        lambda lists: pyarrow.table({"tokens": lists})["tokens"],
    ],
    ids=["lists", "a series of strings", "a series of arrays", "an arrow column"],
)
def test_a_list_is_read_as_its_file(corpus, convert):
    assert wordprobe.corpus_sentences(convert(SENTENCES)) == SENTENCES
    assert wordprobe.score_segmentation(corpus, convert(SENTENCES))["f1"] == 100


@pytest.mark.parametrize(
    "given",
    [pandas.DataFrame({"猫 看 书": ["我 看"]}), {"猫 看 书": 1}, {"猫 看"}, b"a b", 7],
    ids=type,
)
def test_anything_else_is_refused_by_name(first, models, given):
    for call in (
        *[wordprobe.corpus_stats] * (not isinstance(given, pandas.DataFrame)),
        lambda text: wordprobe.encode(text, model=models["bert"]),
        lambda text: wordprobe.segment(text, first),
        lambda text: wordprobe.word_surprisal(text, model=models["gpt2"]),
    ):
        with pytest.raises(WordprobeError, match=f"has the type {type(given).__name__}"):
            call(given)


def test_a_missing_sentence_and_a_network_alone_are_named(models):
    with pytest.raises(WordprobeError, match=r"corpus\[1\]` has the type float"):
        wordprobe.corpus_stats(pandas.Series(["我 看", float("nan")]))
    with pytest.raises(WordprobeError, match=r"\(network, tokenizer\).*not as BertForPreTraining"):
        wordprobe.encode("猫", model=pair(models, "bert")[0])


def test_each_layer_is_shown_as_segment_cuts_it(first, tmp_path, cli, monkeypatch):
    gold = "研究生 喜欢 <图书馆>"
    text = gold.replace(" ", "")
    rows = [
        list(text),
        *(next(wordprobe.segment([text], first, layer=n)).split() for n in range(4)),
    ]
    picture = wordprobe.view_layers(gold, first)
    picture.save(tmp_path / "cuts.svg")
    drawn = [node.text for node in ElementTree.parse(tmp_path / "cuts.svg").findall(".//{*}text")]
    names = ["tokens", "layer 0", "layer 1", "layer 2", "layer 3", "gold"]
    expected = [[name, *words] for name, words in zip(names, [*rows, gold.split()], strict=True)]
    assert drawn[:-1] == [part for row in expected for part in row] and picture._repr_svg_()
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(f"{gold}\n".encode())))
    said = cli("segment", "--probe", first, "--layers", "all", "--out", tmp_path / "pictures")
    assert [line.split() for line in said.splitlines()[:6]] == [
        " ".join(r).split() for r in expected
    ]
    assert (tmp_path / "pictures/layers_1.svg").read_text() == picture


@pytest.mark.slow
def test_a_deep_models_layers_are_shown_in_order(models, tmp_path):
    network, tokenizer = pair(models, "bert")
    network.config.num_hidden_layers = 11
    deep = type(network)(network.config), tokenizer
    wordprobe.inspect_model(deep, SENTENCES, tmp_path, max_chars=200)
    example = toy.page_data(tmp_path, "report.html")["files"]["words_base-own.svg"]["text"]
    for picture in (example, wordprobe.view_layers("猫 看 书", tmp_path, model=deep)):
        assert re.findall(r">layer (\d+)<", picture) == [str(layer) for layer in range(12)]


def test_init_writes_two_screens_and_has_every_key_that_the_docs_vary(tmp_path):
    text = (wordprobe.init_project(tmp_path) / "params.yaml").read_text()
    assert len(text.splitlines()) <= 100
    docs = "".join(page.read_text() for page in toy.ROOT.glob("docs/*.md"))
    for key in set(re.findall(r"-S '?([a-z][\w.]*)=", docs)):
        values = toy.read_yaml(tmp_path / "params.yaml")
        for part in key.split("."):
            values = values[part]


@pytest.mark.slow
def test_the_notebook_runs(corpus, models, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cells, variables = (
        json.loads((toy.ROOT / "examples/first_look.ipynb").read_bytes())["cells"],
        {},
    )
    for code in ("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"):
        code = re.sub("(?m)^name = .*", f"name = {str(models['bert'])!r}", code)
        exec(re.sub("(?m)^corpus = .*", f"corpus = {str(corpus)!r}", code), variables)
    curve = variables["curve"]
    assert list(curve) == [0, 5, 10] and curve[0] != curve[10] and variables["network"].training


def test_a_probe_is_refused_under_another_adapter_hook_or_module(corpus, models, tmp_path):
    import peft

    network = transformers.AutoModel.from_pretrained(models["bert"])
    lora = {"target_modules": ["value"], "lora_alpha": 64, "init_lora_weights": False}
    adapted = peft.get_peft_model(network, peft.LoraConfig(**lora))
    adapted.add_adapter("other", peft.LoraConfig(**lora))
    pair = adapted, transformers.AutoTokenizer.from_pretrained(models["bert"])
    given = {"out": tmp_path / "p", "model": pair, "layers": [2], "max_chars": 600}
    wordprobe.train_probes(corpus, **given)

    def assert_refused(cause):
        with pytest.raises(wordprobe.WordprobeError, match=f"differs in its .*{cause}"):
            wordprobe.view_layers("猫看书", tmp_path / "p", model=pair)

    adapted.set_adapter("other")
    assert_refused("adapters")
    with pytest.raises(wordprobe.WordprobeError, match="another model"):
        wordprobe.train_probes(corpus, **given)
    adapted.set_adapter("default")
    with network.embeddings.register_forward_hook(lambda module, inputs, output: output / 2):
        assert_refused("hooks")
    assert "layer 2" in wordprobe.view_layers("猫看书", tmp_path / "p", model=pair, layers="all")
    network.pooler.activation = network.embeddings.dropout = torch.nn.Identity()
    assert_refused("modules")


@pytest.mark.slow
def test_a_first_call_leaves_the_callers_random_numbers_and_logging_alone(corpus, models):
    code = f"""if True:
        import random, transformers, wordprobe
        name = {str(models["bert"])!r}
        network = transformers.AutoModelForMaskedLM.from_pretrained(name)
        pair = network, transformers.AutoTokenizer.from_pretrained(name)
        before = random.getstate(), transformers.logging.get_verbosity()
        wordprobe.inspect_model(pair, {str(corpus)!r}, max_chars=600)
        assert before == (random.getstate(), transformers.logging.get_verbosity())
    """
    toy.shell(corpus.parent, sys.executable, "-c", code)


@pytest.mark.parametrize(("offset", "factor"), [(10_000, 1), (0, 1e6), (0, 1e-7)])
@pytest.mark.parametrize("readout", ["tags", "gap"])
def test_stored_vectors_survive_any_offset_or_scale(models, tmp_path, readout, offset, factor):
    options = {"layers": [3], "readout": readout, "model": pair(models, "bert")}
    plain = wordprobe.train_probes(SENTENCES, **options)["f1"].item()
    norm = options["model"][0].bert.encoder.layer[-1].output.LayerNorm
    with torch.no_grad():
        norm.weight *= factor
        norm.bias += offset
    moved = wordprobe.train_probes(SENTENCES, out=tmp_path, **options)["f1"].item()
    assert moved == pytest.approx(plain, abs=0.6)
    wordprobe.probe_errors(tmp_path, test=SENTENCES, model=options["model"])
