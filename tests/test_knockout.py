"""Knockout against a plain loop, and its excess on rises whose cause is known."""

import json
import math
from itertools import accumulate

import families
import numpy as np
import pandas
import pytest
import toy
import transformers
from plain import PlainModel, masked_characters, stock_loss

import wordprobe
from wordprobe.corpora.records import Sentence
from wordprobe.keys import Knockout
from wordprobe.measures import knockout as measuring
from wordprobe.measures.knockout import Neighbours, compute, losses
from wordprobe.models.checkpoints import Checkpoint
from wordprobe.models.masking import require_masked_lm
from wordprobe.models.model import Model
from wordprobe.models.refusals import CannotMeasureError
from wordprobe.models.settings import Compute, Loading
from wordprobe.scores.intervals import Estimate
from wordprobe.scores.ngrams import Bigrams

RAW_TEXT = toy.sentences(3000, seed=5)
RAW = Bigrams(sentence.text for sentence in RAW_TEXT)


def masked_model(family, models, folder, **changes):
    families.save_family(family, models, folder, transformers.AutoModelForMaskedLM, **changes)
    loading, compute = Loading(tokens="characters"), Compute(device="cpu", batch_tokens=150)
    return Model(Checkpoint(folder, loading), compute)


def knock_out(encoder, sentences, work):
    return compute(
        toy.job(encoder, work, test=sentences, raw=RAW_TEXT), seed=0, knockout=Knockout()
    )


def plain_pairs(model, encoder, sentences, layers):
    """A row for each masked character and side that counts."""
    for sentence in sentences:
        text, masked = sentence.text, masked_characters(encoder, sentence)
        ends, intact = set(accumulate(map(len, sentence.words))), model.bits(text, masked)
        for step in (-1, 1):
            bits = model.bits(text, masked, cut=[(c, c + step) for c in masked], cut_layers=layers)
            for character, before, after in zip(masked, intact, bits, strict=True):
                left, right = sorted((character, character + step))
                pair = text[max(left, 0) : right + 1]
                if len(pair) == 2 and "。" not in pair and character + step not in masked:
                    information = RAW.mutual_information(pair)[0]
                    yield step, information, right not in ends, after - before


@pytest.mark.parametrize("family", ["bert", "ernie"])  # the packed pass, and the stock one
def test_knockout_equals_a_plain_loop(family, models, tmp_path):
    encoder = masked_model(family, models, tmp_path, num_hidden_layers=4, initializer_range=0.3)
    sentences, model = toy.sentences(30), PlainModel(tmp_path)
    result = knock_out(encoder, sentences, tmp_path / "work")
    assert result.intact.value == pytest.approx(stock_loss(tmp_path, encoder, sentences), abs=1e-4)
    assert 0.1 < result.masked / result.characters < 0.2
    for window, layers in zip(result.windows, ([1], [2, 3], [4]), strict=True):
        rows = plain_pairs(model, encoder, sentences, layers)
        pairs = pandas.DataFrame(rows, columns=["side", "information", "within", "rise"])
        edges = pairs.information.quantile(np.arange(1, 10) / 10)
        pairs["decile"] = [sum(value > edges) for value in pairs.information]
        differences, weights = [], []
        for _, alike in pairs.groupby(["side", "decile"]):
            inside, outside = alike.rise[alike.within], alike.rise[~alike.within]
            if len(inside) and len(outside):
                differences.append(inside.mean() - outside.mean())
                weights.append(len(inside) * len(outside) / len(alike))
        means = pairs.groupby("within").rise.mean()
        expected = [means[True], means[False], np.average(differences, weights=weights)]
        found = [window.within.value, window.across.value, window.excess.value]
        assert found == pytest.approx(expected, abs=1e-4) and pairs.rise.std() > 0.01
        assert result.pairs_within + result.pairs_across == len(pairs)
        assert result.matched == pytest.approx(sum(weights))


@pytest.mark.slow
@pytest.mark.parametrize("family", families.ENCODERS)
def test_each_masked_family_has_its_stock_loss_and_can_be_cut(family, models, tmp_path):
    encoder, sentences = masked_model(family, models, tmp_path), toy.sentences(12)
    result = knock_out(encoder, sentences, tmp_path / "work")
    assert result.intact.value == pytest.approx(stock_loss(tmp_path, encoder, sentences), abs=1e-4)
    rises = losses(Knockout().layers(encoder.depth), 0, encoder, sentences)["rises"]
    assert (rises.abs().nanmean((0, 1)) > 1e-3).all()  # with their signs, they can cancel


@pytest.mark.parametrize("effect_of_word", [0, 0.5])
def test_only_the_word_gives_an_excess_and_co_occurrence_gives_none(effect_of_word):
    random, count = np.random.default_rng(0), 3000
    information = random.normal(size=count)
    within = information + random.normal(size=count) > 0
    rises = 0.5 * information + effect_of_word * within + random.normal(0, 0.5, count)
    side, sentence = random.integers(2, size=count), np.arange(count) // 10
    pairs = Neighbours(rises[:, None], side, information, sentence, count // 10, seed=0)
    unmatched = Estimate.of((pairs.mean(within) - pairs.mean(~within))[:, 0])
    excess = Estimate.of(pairs.excess(within)[:, 0])
    assert unmatched.low > effect_of_word + 0.4
    assert excess.low < effect_of_word < excess.high < excess.low + 0.12


def test_mutual_information_by_hand():
    bigrams = Bigrams.apart_from([Sentence(("书", "猫"))], ["猫看书", "猫看猫", "书猫"])
    expected = [math.log2(2.5 * 6 / (4 * 3)), math.log2(0.5 * 6 / (3 * 1))]
    assert bigrams.mutual_information("猫看家") == pytest.approx(expected)


def test_unknown_characters_and_the_edges_of_pieces_give_no_pair(encoders):
    sentence = Sentence(("猫", "龘", "图书馆") * 40)  # four pieces of fifty characters
    for seed in range(10):
        found = losses([range(1, 4)], seed, encoders["bert"], [sentence])
        masked, has_pair = ~found["intact"].isnan(), ~found["rises"][..., 0].isnan()
        assert masked.any() and not masked[1::5].any()
        assert not has_pair[0::5, 1].any() and not has_pair[2::5, 0].any()
        assert not has_pair[0::50, 0].any() and not has_pair[49::50, 1].any()


@pytest.mark.parametrize(
    ("kind", "tokens", "reason"),
    [
        ("xlmr", "characters", "no masked-LM or next-token head"),
        ("wordpiece", "auto", "tokens can span characters"),
        ("gpt2", "characters", "no mask token"),
    ],
)
def test_a_model_that_cannot_be_measured_is_told_why(models, kind, tokens, reason):
    with pytest.raises(CannotMeasureError, match=reason):
        require_masked_lm(Model(Checkpoint(models[kind], Loading(tokens=tokens))))


def test_a_decoder_with_a_mask_token_is_refused(models, tmp_path):
    families.save_family(
        "bert", models, tmp_path, transformers.AutoModelForCausalLM, is_decoder=True
    )
    with pytest.raises(CannotMeasureError, match="is a decoder"):
        require_masked_lm(Model(Checkpoint(tmp_path)))


def test_the_command_needs_raw_text_for_an_excess(models, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    test, raw = toy.sentences(60), [sentence.text for sentence in toy.sentences(3000, seed=5)]
    (tmp_path / "test.txt").write_text(toy.as_words(test))
    (tmp_path / "raw.txt").write_text("\n".join(raw + [sentence.text for sentence in test]))
    output = cli("knockout", "test.txt", "--out", "out", "--model", models["bert"])
    without = pandas.read_csv("out/knockout.csv")
    assert "Give --raw" in output and without.excess.isna().all()
    assert ",".join(without).startswith("first_layer,last_layer,within,across,excess,low,high,")

    monkeypatch.setattr(measuring, "losses", lambda *_: pytest.fail("the passes were made again"))
    table = wordprobe.knock_out("test.txt", "out", raw="raw.txt", model=models["bert"])
    assert list(table.within) == pytest.approx(list(without.within), abs=1e-4)
    assert ((table.low < table.excess) & (table.excess < table.high)).all()
    held_out = {sentence.text for sentence in test}
    stored = json.loads((tmp_path / "out/knockout.json").read_text())
    assert stored["raw_characters"] == sum(len(text) for text in set(raw) - held_out)
    english = [f"Line {number} has none of those characters." for number in range(2000)]
    for useless, reason in ((raw[:5] * 1000, "under 50,000"), (english, "under 10% of the test")):
        (tmp_path / "raw.txt").write_text("\n".join(useless))
        options = ("--raw", "raw.txt", "--format", "unchecked", "--model", models["bert"])
        assert reason in cli("knockout", "test.txt", "--out", "out", *options)
        assert pandas.read_csv("out/knockout.csv").excess.isna().all()
    refusal = cli("knockout", "test.txt", "--out", "other", "--model", models["xlmr"], status=2)
    assert "--tokens characters" in refusal
