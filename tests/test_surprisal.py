"""Surprisal by word, against enumeration, stock transformers and plain loops."""

import json
import math
import shlex
from itertools import accumulate
from pathlib import Path

import families
import numpy as np
import pandas
import pytest
import scipy.stats
import tokenizers
import torch
import toy
import transformers
from tokenizers import decoders, pre_tokenizers
from transformers.convert_slow_tokenizer import bytes_to_unicode

import wordprobe
from wordprobe import WordprobeError

SENTENCES = [list(sentence.words) for sentence in toy.sentences(6)]
EXACT = {"sequences": 10**6, "least_share": 0.0}


def byte_level():
    """The tokenizer, and the bytes of each token. Its tokens straddle characters and words."""
    text = "猫看 ab".encode()
    pieces = [bytes([byte]) for byte in dict.fromkeys(text)]
    pairs = [(0, 1, 2), (0, 2, 3), (3, 4, 5), (3, 5, 6), (0, 3, 6), (0, 3, 4), (7, 8, 9), (6, 7, 8)]
    pieces += [text[start:end] for start, _, end in pairs]
    letters = bytes_to_unicode()

    def name(piece):
        return "".join(letters[byte] for byte in piece)

    merges = [(name(text[start:cut]), name(text[cut:end])) for start, cut, end in pairs]
    vocabulary = {"<s>": 0} | {name(piece): number for number, piece in enumerate(pieces, 1)}
    built = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, merges))
    built.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    built.decoder = decoders.ByteLevel()
    return built, dict(enumerate(pieces, 1))


def unigram():
    """With a word-start mark, and bytes for 看, which has no token of its own."""
    words = ["▁", "猫", "▁猫", "猫看", "a", "b", "ab", "▁a", "▁ab", "看▁"]
    fallback = list(dict.fromkeys("猫看".encode()))
    names = ["<s>", "<unk>", *words, *(f"<0x{byte:02X}>" for byte in fallback)]
    model = tokenizers.models.Unigram([(name, -1.0) for name in names], 1, byte_fallback=True)
    built = tokenizers.Tokenizer(model)
    built.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    pieces = [word.replace("▁", " ").encode() for word in words] + [bytes([b]) for b in fallback]
    return built, dict(enumerate(pieces, 2))


def decoder_with(built):
    roles = {"unk_token": "<unk>"} if built.token_to_id("<unk>") else {}
    tokenizer = transformers.TokenizersBackend(tokenizer_object=built, bos_token="<s>", **roles)
    torch.manual_seed(0)
    config = transformers.LlamaConfig(vocab_size=len(tokenizer), bos_token_id=0, **families.SIZES)
    return transformers.LlamaForCausalLM(config).eval(), tokenizer


@torch.no_grad()
def chance_of_prefix(network, pieces, text, has_mark, ids=(0,)):
    """The sum over every sequence of tokens, one at a time."""
    total, chances = 0.0, network(torch.tensor([ids])).logits[0, -1].double().softmax(0)
    for token, piece in pieces.items():
        piece = piece.removeprefix(b" ") if has_mark and len(ids) == 1 else piece
        if piece.startswith(text):
            total += chances[token].item()
        elif text.startswith(piece):
            rest = chance_of_prefix(network, pieces, text[len(piece) :], has_mark, (*ids, token))
            total += chances[token].item() * rest
    return total


@pytest.mark.parametrize("vocabulary", [byte_level, unigram])
@pytest.mark.parametrize("sentence", ["猫|看|猫看", "a|b| ab|看| a"])
def test_bits_by_prefix_equal_the_sum_over_all_sequences(vocabulary, sentence):
    built, pieces = vocabulary()
    model = decoder_with(built)
    chances = [
        chance_of_prefix(model[0], pieces, text.encode(), vocabulary is unigram)
        for text in accumulate(sentence.split("|"))
    ]
    found = wordprobe.word_surprisal([sentence], model=model, separator="|", **EXACT)
    np.testing.assert_allclose(found["bits"], -np.diff(np.log2([1, *chances])), atol=1e-4)


def test_a_words_bits_depend_on_nothing_after_it(models):
    found = wordprobe.word_surprisal(
        ["我们 喜欢 图书", "我们 喜欢 图书 馆 。", *SENTENCES], model=models["gpt2"]
    )
    short, long = (found.query("sentence == @number")["bits"][:3] for number in (0, 1))
    np.testing.assert_allclose(short, long, atol=1e-4)
    assert (found["bits"] >= 0).all() and not found["aligned"].all()


@pytest.mark.parametrize("family", ["gpt2", "qwen3", "mistral", "bloom"])
def test_the_cache_changes_no_value_and_spares_the_work(family, models, tmp_path, monkeypatch):
    """Mistral's window and BLOOM's positions cannot use it."""

    def score():
        with torch.nn.modules.module.register_module_forward_pre_hook(count):
            return wordprobe.word_surprisal(SENTENCES[:2], model=tmp_path)["bits"], sum(tokens)

    def count(module, inputs):
        if isinstance(module, torch.nn.Embedding):
            tokens.append(inputs[0].numel())

    families.save_family(family, models, tmp_path, transformers.AutoModelForCausalLM)
    tokens = []
    cached, few = score()
    tokens.clear()
    monkeypatch.setattr("wordprobe.models.trees.CachedTrees.of", lambda *_: None)
    plain, many = score()
    np.testing.assert_allclose(cached, plain, atol=1e-3)
    assert (3 * few < many) == (family in ("gpt2", "qwen3"))


def test_an_unknown_character_leaves_only_its_word_without_a_value():
    model = decoder_with(unigram()[0])
    found = wordprobe.word_surprisal(["猫 狗 猫"], model=model)
    assert found["bits"].isna().tolist() == [False, True, False]


@pytest.mark.parametrize("sentence", ["The| children| left", "The |children |left "])
def test_english_by_tokens_equals_stock_transformers(sentence):
    built = tokenizers.ByteLevelBPETokenizer()
    built.train_from_iterator(["The children left"] * 2, 262, special_tokens=["<s>"])
    network, tokenizer = model = decoder_with(tokenizers.Tokenizer.from_str(built.to_str()))
    words = [tokenizer(word)["input_ids"] for word in ("The", " children", " left")]
    ids = torch.tensor([[0, *(token for word in words for token in word)]])
    nats = torch.nn.functional.cross_entropy(
        network(ids).logits[0, :-1], ids[0, 1:], reduction="none"
    )
    expected = [part.sum().item() / math.log(2) for part in nats.split(list(map(len, words)))]
    found = wordprobe.word_surprisal([sentence], model=model, separator="|", method="tokens")
    assert found["word"].tolist() == ["The", "children", "left"]
    np.testing.assert_allclose(found["bits"], expected, atol=1e-4)


@torch.no_grad()
def test_the_masked_method_equals_a_plain_loop(models):
    network = transformers.AutoModelForMaskedLM.from_pretrained(models["bert"])
    tokenizer, expected = transformers.AutoTokenizer.from_pretrained(models["bert"]), []
    for words in SENTENCES[:3]:
        ids = tokenizer("".join(words), return_tensors="pt")["input_ids"]
        for word, end in zip(words, accumulate(map(len, words)), strict=True):
            expected.append(0.0)
            for place in range(end - len(word) + 1, end + 1):
                masked = ids.clone()
                masked[0, place : end + 1] = tokenizer.mask_token_id
                logs = network(masked).logits[0, place].log_softmax(0)
                expected[-1] -= logs[ids[0, place]].item() / math.log(2)
    found = wordprobe.word_surprisal(SENTENCES[:3], model=models["bert"])
    np.testing.assert_allclose(found["bits"], expected, atol=1e-3)


@pytest.mark.parametrize(
    ("sentences", "separator", "remedy"),
    [
        (["The children left"], None, "`separator`"),
        ([["The", "children"]], None, "`separator`"),
        (["猫|看|书"], None, "`separator`"),
        (["The|children|left"], "|", "keep its spaces"),
        ("items.csv", None, "measure_surprisal"),
    ],
)
def test_what_would_be_scored_as_other_text_is_refused(models, sentences, separator, remedy):
    with pytest.raises(WordprobeError, match=remedy):
        wordprobe.word_surprisal(sentences, model=models["gpt2"], separator=separator)


def test_an_empty_region_keeps_its_place_but_a_frame_is_none(models, capsys):
    def words(*sentences):
        found = wordprobe.word_surprisal(sentences, model=models["gpt2"], separator="*")
        assert found["bits"].isna().tolist() == (found["word"] == "").tolist()
        return found.groupby("sentence")["word"].agg(list).tolist()

    expected = [["我们", "看", "书"], ["", "看", "书"], ["猫", "", ""]]
    assert words("我们*看*书", "*看*书", "猫**") == expected
    assert words("*我们*看*书*", "**看*书*", "*猫***") == expected
    assert "Warning" not in capsys.readouterr().err
    words("我们 * 看 * 书")
    assert "unusual space" in capsys.readouterr().err


def stimuli():
    rows = [
        {
            "Item": item,
            "Type": kind,
            "Before": "我们看书。",
            "word": "@SUM(1)",
            "Text": f"{who}*{verb}*书",
        }
        for item, who in enumerate(["猫", "我们", "他们", "学生"])
        for kind, verb in (("a", "看"), ("b/乙", "喜欢"), ("c", "学习"))
    ]
    return pandas.DataFrame(rows).drop(index=1)


def test_a_table_keeps_its_columns_and_is_contrasted_by_item(models, tmp_path, cli):
    (table := stimuli()).to_excel(file := tmp_path / "items.xlsx", index=False)
    flags = ("--separator", "*", "--context", "before", "--item", "Item", "--condition", "Type")
    command = (
        "surprisal",
        file,
        "--model",
        models["gpt2"],
        "--out",
        out := tmp_path / "out",
        *flags,
    )
    said = cli(*command)
    assert "<|endoftext|>" in said and "b/乙: 1" in said
    found = pandas.read_csv(out / "surprisal.csv", encoding="utf-8-sig")
    ours = ["sentence", "position", "word", "bits", "aligned"]
    assert list(found) == ["Item", "Type", "Before", "word_input", "Text", *ours]
    assert set(found["word_input"]) == {"'@SUM(1)"}
    whole = wordprobe.word_surprisal(
        table["Before"] + "*" + table["Text"], model=models["gpt2"], separator="*"
    )
    np.testing.assert_allclose(found["bits"], whole.query("position > 0")["bits"], atol=1e-3)

    contrasts = pandas.read_csv(out / "contrasts.csv", encoding="utf-8-sig")
    wide = found.pivot(index=["position", "Item"], columns="Type", values="bits")
    assert len(contrasts) == 9
    compared = 0
    for row in contrasts.itertuples():
        paired = (wide[row.first] - wide[row.second])[row.position].dropna()
        assert (row.difference, row.items) == (pytest.approx(paired.mean(), abs=1e-3), len(paired))
        if paired.std() > 1e-3:
            expected = scipy.stats.ttest_1samp(paired, 0).confidence_interval()
            assert (row.low, row.high) == pytest.approx(tuple(expected), abs=2e-3)
            compared += 1
        else:
            assert pandas.isna(row.low) and pandas.isna(row.high)
    assert compared >= 3
    few = wordprobe.read_cells(out).loc["surprisal/base/own/bits_per_word"]
    assert few["value"] == pytest.approx(found["bits"].mean(), abs=1e-3) and pandas.isna(few["low"])
    assert "b/乙" in (out / "contrasts.svg").read_text()
    assert wordprobe.verify("contrasts/base/own/1/c0_c1", recompute=True, study=out)
    assert "我们" not in "".join(p.read_text() for p in out.glob("wordprobe-run/**/*.json"))

    # The words are the same, so only the file's own hash shows that this has changed.
    table.assign(Before="猫看书。").to_excel(file, index=False)
    assert not wordprobe.verify(study=out)
    cli(*command, "--overwrite")
    assert not np.allclose(pandas.read_csv(out / "surprisal.csv")["bits"], found["bits"], atol=1e-3)


def test_items_that_share_their_opening_give_it_no_interval(models, tmp_path):
    rows = [
        {"item": item, "condition": name, "text": f"{who}*看*{what}"}
        for item, what in enumerate(["书", "猫", "学生"])
        for name, who in (("a", "我们"), ("b", "他们"))
    ]
    pandas.DataFrame(rows).to_csv(file := tmp_path / "items.csv", index=False)
    columns = {"item": "item", "condition": "condition", "separator": "*"}
    wordprobe.measure_surprisal(file, tmp_path / "out", model=models["gpt2"], **columns)
    contrasts = pandas.read_csv(tmp_path / "out/contrasts.csv", encoding="utf-8-sig")
    assert abs(contrasts["difference"][0]) > 0.01
    assert list(contrasts["low"].isna()) == [True, True, False]


def test_a_corpus_is_scored_whole_and_in_order_with_its_boundaries(models, tmp_path):
    corpus = [list(sentence.words) for sentence in toy.sentences(120)]
    probes, model = tmp_path / "probes", models["bert"]
    wordprobe.train_probes(
        corpus, out=probes, model=model, readout="gap", layers=[1, 2], max_chars=500
    )
    (file := tmp_path / "corpus").write_text(toy.as_tagged(toy.sentences(6)) * 2)
    found = wordprobe.measure_surprisal(file, tmp_path / "out", model=model, probe=probes)
    pandas.testing.assert_frame_equal(
        found, wordprobe.word_surprisal(SENTENCES * 2, model=model), atol=1e-4
    )
    texts = ["".join(words) for words in SENTENCES]
    gaps = wordprobe.boundary_probabilities(texts, probes, layers=[2])
    tags = wordprobe.tag_characters(texts, probes, layer=2).merge(gaps, on=["sentence", "position"])
    assert len(tags) == len(gaps) == sum(len(text) - 1 for text in texts)
    np.testing.assert_allclose(tags["probability"], tags["E"] + tags["S"], atol=1e-4)
    saved = pandas.read_csv(tmp_path / "out/boundaries.csv").query("layer == 2 and sentence < 6")
    np.testing.assert_allclose(saved["probability"], gaps["probability"], atol=1e-3)


def test_the_page_of_the_manual(models, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    Path("items.csv").write_text(*toy.blocks("surprisal.md", "csv"))
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    (command,) = toy.blocks("surprisal.md", "sh")
    cli(*shlex.split(command.replace("\\\n", "").replace(name, str(models["gpt2"])))[1:])
    assert "fitting minus odd" in Path("scored/contrasts.svg").read_text()
    assert pandas.read_csv("scored/contrasts.csv")["items"].tolist() == [4] * 4
    corpus = [list(sentence.words) for sentence in toy.sentences(120)]
    wordprobe.train_probes(corpus, out="first", model=models["bert"], readout="gap", max_chars=500)
    made = {}
    for code in toy.blocks("surprisal.md", "python"):
        exec(code.replace(json.dumps(name), repr(str(models["gpt2"]))), made)
    assert len(made["bits"]) == 6 and len(made["english"]) == 3 and len(made["gaps"]) == 4 * 11
