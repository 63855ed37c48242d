"""Erasure against a plain loop."""

import families
import numpy as np
import pytest
import torch
import toy
import transformers
from concept_erasure import LeaceEraser
from plain import PlainModel, masked_characters, stock_loss
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from wordprobe.measures.erasure import Erasure
from wordprobe.measures.erasure.compute import compute
from wordprobe.models.checkpoints import Checkpoint
from wordprobe.models.model import Model
from wordprobe.models.settings import Compute
from wordprobe.scores.linear import control_tags
from wordprobe.scores.words import Gold

SPLITS = {"train": toy.sentences(100), "dev": toy.sentences(30, 1), "test": toy.sentences(30, 2)}


@pytest.mark.parametrize("family", ["bert", "ernie"])  # the packed pass, and the stock one
def test_erasure_equals_a_plain_loop(family, models, tmp_path):
    families.save_family(family, models, tmp_path, transformers.AutoModelForMaskedLM)
    encoder = Model(Checkpoint(tmp_path), Compute(device="cpu", batch_tokens=400))
    result = toy.measured(compute, Erasure(layers=[1, 2]), encoder, tmp_path, **SPLITS)
    model, gold = PlainModel(tmp_path), {split: Gold(SPLITS[split]) for split in SPLITS}
    inputs = {
        split: [(s.text, masked_characters(encoder, s)) for s in SPLITS[split]] for split in SPLITS
    }

    def vectors(split, layer, edit=None):
        return torch.cat([model.layers(*given, edit=edit)[layer] for given in inputs[split]])

    def loss(edit):
        return np.mean([bits for given in inputs["test"] for bits in model.bits(*given, edit=edit)])

    def accuracy(layer, edit):
        probe = make_pipeline(StandardScaler(), LogisticRegression(C=0.1, tol=1e-6, max_iter=999))
        probe.fit(vectors("dev", layer, edit), gold["dev"].tags)
        return 100 * probe.score(vectors("test", layer, edit), gold["test"].tags)

    train = vectors("train", 1)
    tags, control = (
        LeaceEraser.fit(train.double(), torch.eye(4)[labels])
        for labels in (gold["train"].tags, control_tags(gold["train"], gold["train"], 0))
    )
    lengths = [(eraser(train) - train).norm(dim=1).mean() for eraser in (tags, control)]

    def erase_tags(layer, states):
        return tags(states) if layer == 1 else states

    def erase_control(layer, states):
        return states + (layer == 1) * lengths[0] / lengths[1] * (control(states) - states)

    intact, found = stock_loss(tmp_path, encoder, SPLITS["test"]), result.layers[1]
    rises = [loss(erase_tags) - intact, loss(erase_control) - intact]
    assert result.intact.value == pytest.approx(intact, abs=1e-5)
    assert [found.tags.value, found.control.value] == pytest.approx(rises, abs=1e-5)
    assert min(map(abs, rises)) > 1e-4
    assert found.beyond_control.value == pytest.approx(rises[0] - rises[1], abs=1e-5)
    assert found.accuracy[2].value == pytest.approx(accuracy(2, erase_tags), abs=0.5)
    assert result.intact_accuracy[2].value == pytest.approx(accuracy(2, None), abs=0.5)
    for layer, erased in result.layers.items():
        assert erased.accuracy[layer].low < result.commonest_tag.high
        assert result.intact_accuracy[layer].low > result.commonest_tag.high
