"""Induced words against plain loops, and cases by hand."""

import math

import numpy as np
import pandas
import pytest
import torch
import toy
import transformers
from plain import PlainModel
from sklearn.metrics import roc_auc_score

import wordprobe
from wordprobe.corpora.records import Sentence
from wordprobe.measures.induce.compute import Cutter, distances, entropies
from wordprobe.measures.induce.results import Threshold
from wordprobe.measures.induce.view import segmented_lines
from wordprobe.scores.ngrams import Bigrams

NAN = math.nan


def test_perturbed_masking_equals_a_plain_loop(encoders, models):
    model, expected = PlainModel(models["bert"]), []

    def moved(clause, read, other):
        alone, both = (model.layers(clause, masked)[-1][read] for masked in ([read], [read, other]))
        return (alone - both).norm().item()

    for clause in ("他们喜欢猫，", "我看_图书馆。", "书", "大学生"):
        for left in range(len(clause)):
            pair = clause[left : left + 2]
            is_open = len(pair) == 2 and pair.isalpha()
            both_ways = [(left, left + 1), (left + 1, left)]
            expected.append(np.mean([moved(clause, *way) for way in both_ways]) if is_open else NAN)
    shard = [Sentence(("他们喜欢猫，我看_图书馆。书",)), Sentence(("大学生",))]
    found = distances(encoders["bert"], shard)["values"]
    assert found.tolist() == pytest.approx(expected, abs=1e-4, nan_ok=True)
    assert distances(encoders["bert"], [Sentence(("猫", "。"))])["values"].isnan().all()


def test_entropy_equals_a_plain_loop(encoders, models):
    tokenizer = transformers.AutoTokenizer.from_pretrained(models["gpt2"])
    model = transformers.AutoModelForCausalLM.from_pretrained(models["gpt2"])
    sentences, expected = toy.sentences(5), []
    for text in (sentence.text for sentence in sentences):
        encoded = tokenizer(text, return_offsets_mapping=True)
        ends = [end for _, end in encoded["offset_mapping"]]
        starts = [start for start, _ in encoded["offset_mapping"]]
        for gap in range(1, len(text) + 1):
            seen = sum(start < gap for start in starts)
            logits = model(torch.tensor([encoded["input_ids"][:seen]])).logits[0, -1]
            bits = torch.distributions.Categorical(logits=logits).entropy().item() / math.log(2)
            is_inside = ends[seen - 1] > gap and sum(start <= gap for start in starts) == seen
            expected.append(-math.inf if is_inside else bits)
    assert entropies(encoders["gpt2"], sentences)["values"].tolist() == pytest.approx(expected)
    assert -math.inf in expected


@pytest.mark.parametrize(
    ("high_joins", "lines", "correct"),
    [(True, ["我 喜欢猫 ， 书\n", "大学\n"], 4), (False, ["我喜欢 猫 ， 书\n", "大 学\n"], 3)],
)
def test_cutting_by_hand(high_joins, lines, correct):
    sentences = [Sentence(("我", "喜欢", "猫", "，", "书")), Sentence(("大学",))]
    cutter = Cutter(sentences, np.array([3, 10, 12, 99, 0, 99, 11, NAN]), high_joins)
    words = cutter.words(10)
    assert list(segmented_lines(sentences, (words.ends - words.starts).tolist())) == lines
    scores = cutter.segmentation(Threshold(value=10, choice="given")).scores
    assert scores["recall"].value == pytest.approx(100 * correct / 6)
    assert scores["precision"].value == pytest.approx(100 * correct / len("".join(lines).split()))


def test_the_area_is_scikit_learns_and_a_threshold_finds_the_words():
    sentences = [Sentence(sentence.words[:5:2]) for sentence in toy.sentences(80)]
    sentences = [sentence for sentence in sentences if "。" not in sentence.text]
    joined = np.array([n + 1 < len(w) for s in sentences for w in s.words for n in range(len(w))])
    is_gap = np.array([n + 1 < len(s) for s in sentences for n in range(len(s))])
    values = (joined + np.random.default_rng(0).normal(0, 0.6, len(joined))).round(1)
    area = Cutter(sentences, values).segmentation(Threshold(value=0, choice="given")).scores["auc"]
    assert area.value == pytest.approx(100 * roc_auc_score(joined[is_gap], values[is_gap]))
    assert area.low < area.value < area.high
    clean = Cutter(sentences, 5.0 - joined, high_joins=False)
    assert clean.segmentation(clean.best_threshold()).scores["f1"].value == 100


@pytest.mark.parametrize(("kind", "method"), [("bert", "masking"), ("gpt2", "entropy")])
def test_the_command_chooses_on_dev_and_scores_its_words(kind, method, models, cli, tmp_path):
    test, other, dev, out = (tmp_path / name for name in ("test", "other", "dev", "out"))
    for seed, path in enumerate((test, other, dev)):
        path.write_text(toy.as_words(toy.sentences(8, seed)))
    command = ("induce", test, "--out", out, "--model", models[kind])
    assert "Give --dev" in cli(*command, status=2)
    assert "chosen on dev, which uses labels" in cli(*command, "--dev", dev)
    scores = pandas.read_csv(out / "scores.csv", index_col="method")
    assert list(scores.index) == [
        method,
        "bigrams",
        *["tokenizer"] * (kind == "gpt2"),
        "characters",
    ]
    assert np.isnan(scores.f1["bigrams"])  # there is no raw text
    assert list(scores.columns[:3]) == ["precision", "recall", "f1"]
    rescored = wordprobe.score_segmentation(test, out / "words.txt")
    assert scores.f1[method] == pytest.approx(rescored["f1"], abs=1e-3)
    again = wordprobe.induce_words(other, tmp_path / "again", dev=dev, model=models[kind])
    assert again.threshold[0] == pytest.approx(scores.threshold[method], abs=1e-4)


def test_a_clause_beyond_the_window_is_cut_and_counted(models, cli, tmp_path):
    (tmp_path / "long").write_text(" ".join(["猫", "图书馆"] * 16))
    options = ("--out", tmp_path / "out", "--model", models["bert"], "--threshold", 0)
    options += ("--format", "unchecked")
    assert "longer than the model's window (1)" in cli("induce", tmp_path / "long", *options)
    assert list(map(len, (tmp_path / "out/words.txt").read_text().split())) == [32, 32]


def test_a_lead_needs_enough_raw_text_and_tokens_are_a_floor(models, tmp_path):
    def cells(count):
        (tmp_path / "text").write_text(toy.as_words(toy.sentences(count)))
        found = wordprobe.run_measure(
            *("induce", tmp_path / "text"),
            out=tmp_path / str(count),
            model=models["gpt2"],
            settings={"characters": 400},
        )
        return {"/".join(row.Index.split("/")[-2:]): row for row in found.itertuples()}

    few, many = cells(500), cells(8000)
    assert np.isnan(few["entropy/above_bigrams"].value) and "50,000" in few["bigrams/f1"].note
    for floor in ("bigrams", "tokenizer"):
        lead = many["entropy/f1"].value - many[f"{floor}/f1"].value
        assert many[f"entropy/above_{floor}"].value == pytest.approx(lead, abs=1e-3)


def test_the_tokenizers_floor_is_its_tokens_as_words(models, tmp_path):
    sentences = toy.sentences(30)
    (tmp_path / "gold").write_text(toy.as_words(sentences))
    tokenizer, lines = transformers.AutoTokenizer.from_pretrained(models["gpt2"]), []
    for text in (sentence.text for sentence in sentences):
        spans = tokenizer(text, return_offsets_mapping=True).offset_mapping
        cuts = {n for n in range(len(text)) if not any(a < n < b for a, b in spans)}
        lines.append("".join(" " * (n in cuts) + c for n, c in enumerate(text)))
    (tmp_path / "tokens").write_text("\n".join(lines))
    found = wordprobe.induce_words(
        tmp_path / "gold", tmp_path / "out", model=models["gpt2"], threshold=1
    )
    expected = wordprobe.score_segmentation(tmp_path / "gold", tmp_path / "tokens")["f1"]
    assert found.set_index("method").f1["tokenizer"] == pytest.approx(expected, abs=1e-3)


def test_the_floor_neither_counts_test_text_nor_rests_on_padding():
    test = [Sentence(("甲乙丙丁", "戊己庚辛")), Sentence(("好",))]
    kept = Bigrams.apart_from(test, ["子甲乙丙丁 戊己庚辛丑", "好", "很好看", "甲乙丙丁戊"])
    assert kept.size == len("很好看甲乙丙丁戊")
    padded = Bigrams(["甲乙丙丁", *(f"line {number}" for number in range(9000))])
    assert padded.size > 50_000 and "under 60%" in padded.why_weak(test)
