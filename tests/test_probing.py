"""Decoding, scores, both recipes, floors and controls."""

import re
from collections import Counter, defaultdict

import numpy as np
import pytest
import torch
import toy
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from wordprobe import WordprobeError
from wordprobe.corpora.records import Sentence
from wordprobe.keys import Features, PaperRecipe, Probe
from wordprobe.measures.floors.compute import measure_floors
from wordprobe.measures.tags.adam import train_epochs
from wordprobe.measures.tags.compute import Prober
from wordprobe.scores import ngrams
from wordprobe.scores.linear import control_tags, solve
from wordprobe.scores.vectors import Dump, DumpInfo, LiveVectors, write_dump
from wordprobe.scores.words import TAGS, Gold, decode

SPLITS = {"train": toy.sentences(200), "dev": toy.sentences(40, 1), "test": toy.sentences(80, 2)}


def spans(tags, starts, decoding):
    words = decode(np.array([TAGS.index(tag) for tag in tags]), np.array(starts), decoding)
    return list(zip(words.starts.tolist(), words.ends.tolist(), strict=True))


def test_decoding_by_hand():
    assert spans("BMESMEBB" + "ME", [0, 8], "boundary") == [
        (0, 3),
        (3, 4),
        (4, 6),
        (6, 7),
        (7, 8),
        (8, 10),
    ]
    assert spans("BMESMEBB" + "ME", [0, 8], "strict") == [(0, 3), (3, 4)]


@given(st.text(TAGS, min_size=1, max_size=20))
def test_strict_decoding_is_a_regular_expression(tags):
    assert spans(tags, [0], "strict") == [match.span() for match in re.finditer("BM*E|S", tags)]


def test_the_solver_agrees_with_scikit_learn():
    random = np.random.default_rng(0)
    x = (
        random.normal(size=(1500, 20)) @ random.normal(size=(20, 20)) * random.uniform(0.1, 9, 20)
        + 5
    )
    x[:, 3] = 2
    y = ((x / x.std(0).clip(1))[:, 4:8] + random.gumbel(size=(1500, 4))).argmax(1)
    inputs = torch.tensor(x, dtype=torch.float32)
    for c in (0.01, 1.0):
        ours = solve(lambda: inputs.split(700), torch.tensor(y[:1200]), c)
        theirs = make_pipeline(StandardScaler(), LogisticRegression(C=c, tol=1e-10, max_iter=9999))
        expected = theirs.fit(x[:1200], y[:1200]).predict_proba(x)
        np.testing.assert_allclose(ours.logits(inputs).softmax(1), expected, atol=2e-3)


class Planted:
    """Noise, plus each character's tag as strongly as `signal(split, layer)` says."""

    def __init__(self, signal, splits=SPLITS):
        self.info = DumpInfo(
            **{"layers": [0, 1], "depth": 1, "width": 8, "dtype": "float32", "stored": True},
            **{"by_character": True, "causal": False, "unknown": [0] * len(splits["test"])},
            shards={split: [len(sentences)] for split, sentences in splits.items()},
        )
        random, self.vectors = torch.Generator().manual_seed(0), {}
        for split, sentences in splits.items():
            tags = torch.eye(8)[Gold(sentences).tags]
            for layer in (0, 1):
                noise = torch.randn(tags.shape, generator=random)
                self.vectors[split, layer] = noise + signal(split, layer) * tags

    def shard(self, split, _, layers):
        return [self.vectors[split, layer] for layer in layers]


def probed(vectors, **settings):
    prober = Prober(SPLITS, Probe(**settings), 0)
    prober.fit(vectors)
    return prober.result()


def test_the_best_layer_is_chosen_on_dev():
    result = probed(
        Planted(lambda split, layer: 0 if (split, layer) in {("dev", 0), ("test", 1)} else 9)
    )
    assert result.best_layers == [1]
    assert result.best["f1"] == result.layers[1]["f1"]
    assert result.layers[1]["f1"].value < 50 and result.layers[0]["f1"].value == 100


def test_no_signal_gives_no_gain_and_no_compression():
    result = probed(Planted(lambda _, layer: 9 * layer), selectivity=True, description_length=True)
    noise, signal = result.layers[0], result.layers[1]
    assert noise["f1"].high < measure_floors(SPLITS, "boundary").f1["commonest"].low
    tags = Gold(SPLITS["train"]).tags
    shares = np.bincount(tags) / len(tags)
    entropy = -(shares * np.log2(shares)).sum()
    # No better than the code that knows only how common each tag is.
    assert 0.97 * 2 / entropy < noise["compression"].value < 2 / entropy
    assert noise["compression"].value == pytest.approx(2 * len(tags) / noise["bits"].value)
    assert signal["compression"].low > 3 and signal["selectivity"].low > 30
    assert signal["selectivity"].value == pytest.approx(100 - signal["control_accuracy"].value)


def test_control_tags_follow_the_character_and_the_real_shares():
    train = Gold(SPLITS["train"])
    many = Gold([Sentence(tuple(map(chr, range(0x4E00, 0x6E00))))] * 2)
    first, second = np.split(control_tags(many, train, 0), 2)
    assert (first == second).all()
    expected = np.bincount(train.tags) / len(train.tags)
    np.testing.assert_allclose(np.bincount(first) / len(first), expected, atol=0.02)


def test_errors_by_hand():
    gold = Gold([Sentence(("图书馆", "猫")), Sentence(("看", "大学"))])
    tags = np.array([TAGS.index(tag) for tag in "BMESBES"])
    words = gold.decode(tags, "boundary")
    ratios = gold.ratios(words) | gold.recalls(words, {"猫", "看"}) | gold.confusion(tags)
    found = {name: (above.sum(), below.sum()) for name, (above, below) in ratios.items()}
    expected = {"f1": (4, 8), "oov_recall": (1, 2), "iv_recall": (1, 2), "recall_length_3": (1, 1)}
    expected |= {"recall_length_2": (0, 1), "S_as_B": (1, 2), "B_as_E": (1, 2), "M_as_M": (1, 1)}
    assert {name: found[name] for name in expected} == expected


def test_the_paper_recipe_matches_a_plain_loop():
    splits = {"train": SPLITS["train"][:8], "test": SPLITS["test"]}
    vectors, train = Planted(lambda *_: 1, splits), Gold(splits["train"])
    recipe = PaperRecipe(learning_rate=0.01, dropout=0.0, decay=0.5, updates=12)
    start = next(train_epochs(vectors, train, recipe.model_copy(update={"learning_rate": 0}), 0))[1]
    linear = torch.nn.Linear(8, 4)
    linear.load_state_dict({"weight": start.weight.T, "bias": start.bias})
    for epoch, probes in enumerate(train_epochs(vectors, train, recipe, 0)):
        if not epoch:
            adam = torch.optim.Adam(linear.parameters())
        adam.param_groups[0]["lr"] = 0.01 / (1 + 0.5 * epoch)
        for _ in range(4):
            adam.zero_grad()
            torch.nn.functional.cross_entropy(
                linear(vectors.vectors["train", 1]), torch.tensor(train.tags)
            ).backward()
            adam.step()
        torch.testing.assert_close(probes[1].weight, linear.weight.T, atol=1e-5, rtol=0)
    assert epoch == 2


def test_the_same_probes_with_and_without_a_dump(encoders, tmp_path, monkeypatch):
    monkeypatch.setattr("wordprobe.corpora.records.SHARD_CHARACTERS", 1000)
    settings = {"recipe": "paper", "paper": PaperRecipe(learning_rate=0.02, updates=240)}
    write_dump(encoders["bert"], SPLITS, Features(), tmp_path / "all")
    write_dump(encoders["bert"], SPLITS, Features(store=False, layers=[2]), tmp_path / "none")
    stored = probed(Dump(tmp_path / "all"), **settings)
    live = probed(LiveVectors(encoders["bert"], SPLITS, Dump(tmp_path / "none").info), **settings)
    assert live.layers[2] == stored.layers[2] and live.layers[2]["f1"].value > 60
    assert [path.name for path in (tmp_path / "none").iterdir()] == ["dump.json"]


def test_a_dump_that_cannot_fit_refuses_at_its_start(encoders, tmp_path, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: type("Usage", (), {"free": 1000}))
    with pytest.raises(WordprobeError, match=r"1\.0 kB is free"):
        write_dump(encoders["bert"], SPLITS, Features(), tmp_path)
    assert not list(tmp_path.iterdir())


def test_floors_against_a_plain_loop():
    seen = defaultdict(Counter)
    for character, tag in zip(
        "".join(s.text for s in SPLITS["train"]), Gold(SPLITS["train"]).tags, strict=True
    ):
        seen[character][tag] += 1
    tags = [seen[c].most_common(1)[0][0] for sentence in SPLITS["test"] for c in sentence.text]
    floors = measure_floors(SPLITS, "boundary").f1
    assert floors["commonest"].value == pytest.approx(
        Gold(SPLITS["test"]).f1(np.array(tags), "boundary")
    )
    assert (
        floors["commonest"].value < 90 < 98 < floors["ngram"].value
    )  # context settles the toy language


@pytest.mark.parametrize("classes", [1, 4])
@pytest.mark.parametrize(("small_rows", "tolerance"), [(10**6, 1e-3), (0, 0.05)])
def test_the_ngram_solver_agrees_with_scikit_learn(monkeypatch, classes, small_rows, tolerance):
    monkeypatch.setattr(ngrams, "SMALL_ROWS", small_rows)
    random = np.random.default_rng(0)
    seen = random.zipf(1.5, (4000, 5))
    labels = (seen[:, :2].sum(1) + (random.random(4000) < 0.2)) % max(classes, 2)
    targets = labels[:3000, None] == np.arange(4)[-classes:] % max(classes, 2)
    columns, encoder = ngrams.NgramColumns(seen[:3000]), OneHotEncoder(handle_unknown="ignore")
    progress = []
    fits = ngrams.fit_each(columns.inputs(seen[:3000]), targets, [1, 10], advance=progress.append)
    for c, weights in zip([1, 10], fits, strict=True):
        theirs = LogisticRegression(C=c, solver="newton-cg", tol=1e-10)
        theirs.fit(encoder.fit_transform(seen[:3000]), labels[:3000])
        expected = theirs.decision_function(encoder.transform(seen[3000:])).reshape(1000, classes)
        assert np.abs(columns.inputs(seen[3000:]) @ weights - expected).mean() < tolerance
    assert sum(progress) == pytest.approx(2) and min(progress) >= 0 and len(progress) > 6
