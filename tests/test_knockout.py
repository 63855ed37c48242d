"""Knockout against a plain loop, and the models that cannot have it."""

import math
from itertools import accumulate

import families
import pandas
import pytest
import toy
import transformers
from plain import PlainModel, masked_characters, stock_loss

from wordprobe.corpora.records import Sentence
from wordprobe.measures.knockout import Knockout
from wordprobe.measures.knockout.compute import compute, losses
from wordprobe.models.checkpoints import Checkpoint
from wordprobe.models.masking import require_masked_lm
from wordprobe.models.model import Model
from wordprobe.models.refusals import CannotMeasureError
from wordprobe.models.settings import Compute, Loading
from wordprobe.scores.ngrams import Bigrams


def masked_model(family, models, folder, **changes):
    families.save_family(family, models, folder, transformers.AutoModelForMaskedLM, **changes)
    loading, compute = Loading(tokens="characters"), Compute(device="cpu", batch_tokens=150)
    return Model(Checkpoint(folder, loading), compute)


def knock_out(encoder, sentences, work):
    return toy.measured(compute, Knockout(), encoder, work, test=sentences)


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
                    yield right not in ends, after - before


@pytest.mark.parametrize("family", ["bert", "ernie"])  # the packed pass, and the stock one
def test_knockout_equals_a_plain_loop(family, models, tmp_path):
    encoder = masked_model(family, models, tmp_path, num_hidden_layers=4, initializer_range=0.3)
    sentences, model = toy.sentences(30), PlainModel(tmp_path)
    result = knock_out(encoder, sentences, tmp_path / "work")
    assert result.intact.value == pytest.approx(stock_loss(tmp_path, encoder, sentences), abs=1e-4)
    assert 0.1 < result.masked / result.characters < 0.2
    for window, layers in zip(result.windows, ([1], [2, 3], [4]), strict=True):
        rows = plain_pairs(model, encoder, sentences, layers)
        pairs = pandas.DataFrame(rows, columns=["within", "rise"])
        means = pairs.groupby("within").rise.mean()
        expected = [means[True], means[False]]
        found = [window.within.value, window.across.value]
        assert found == pytest.approx(expected, abs=1e-4) and pairs.rise.std() > 0.01
        assert result.pairs_within + result.pairs_across == len(pairs)


@pytest.mark.slow
@pytest.mark.parametrize("family", families.ENCODERS)
def test_each_masked_family_has_its_stock_loss_and_can_be_cut(family, models, tmp_path):
    encoder, sentences = masked_model(family, models, tmp_path), toy.sentences(12)
    result = knock_out(encoder, sentences, tmp_path / "work")
    assert result.intact.value == pytest.approx(stock_loss(tmp_path, encoder, sentences), abs=1e-4)
    rises = losses(Knockout().layers(encoder.depth), 0, encoder, sentences)["rises"]
    assert (rises.abs().nanmean((0, 1)) > 1e-3).all()  # with their signs, they can cancel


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
