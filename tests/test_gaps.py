"""The gap probe against scikit-learn, and on vectors whose content is known."""

import math
import random
from functools import cache

import numpy as np
import pandas
import pytest
import torch
import toy
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import StandardScaler

from wordprobe.corpora.records import Sentence
from wordprobe.keys import Curve, Gaps
from wordprobe.measures.gaps.compute import GapProber
from wordprobe.measures.gaps.view import MATCHED_AT_ONCE, NEVER_MATCHED, text_to_match
from wordprobe.report.shared import NEGLIGIBLE_BITS
from wordprobe.scores.intervals import Estimate
from wordprobe.scores.vectors import DumpInfo

NO_CURVE = Curve(sizes=(), ngram_sizes=())


def language(count, seed):
    """So many words, of so few characters, that n-grams leave much to learn."""
    fixed, chance = random.Random(0), random.Random(seed)
    letters = [chr(0x4E00 + number) for number in range(60)]
    words = ["".join(fixed.choices(letters, k=fixed.choice([1, 2, 2, 3]))) for _ in range(500)]
    return [Sentence(tuple(chance.choices(words, k=chance.randint(4, 12)))) for _ in range(count)]


SPLITS = {"train": language(250, 1), "dev": language(60, 2), "test": language(300, 3)}


class Made:
    """A dump of one layer. `make` gives its columns from the sentences and a source of noise."""

    def __init__(self, make, by_character=True):
        self.vectors = {
            split: torch.tensor(make(sentences, np.random.default_rng(len(sentences)))).float()
            for split, sentences in SPLITS.items()
        }
        self.info = DumpInfo(
            **{"layers": [1], "depth": 1, "width": self.vectors["test"].shape[1], "unknown": []},
            **{"dtype": "float32", "stored": True, "by_character": by_character, "causal": False},
            shards={split: [len(sentences)] for split, sentences in SPLITS.items()},
        )

    def shard(self, split, index, layers):
        return [self.vectors[split]]

    def measure(self, cs=(0.01,), curve=NO_CURVE, more=(), look_ahead=False):
        units = {split: (rows[:, -2:].sum(1) > 0).numpy() for split, rows in self.vectors.items()}
        units = toy.each_a_unit(SPLITS) if self.info.by_character else units
        return GapProber(SPLITS, self, units, cs, look_ahead=look_ahead).measure(curve, more)

    def scores(self):
        result = self.measure()
        return {name: Estimate.of(rows) for name, rows in result.measures(result.full, 1).items()}


def starts(sentences):
    return np.array([i == 0 for s in sentences for word in s.words for i in range(len(word))])


def noisy(signal, noise, amount=0.4):
    return signal[:, None] + amount * noise.normal(size=(len(signal), 4))


def plain_gaps(sentences):
    """Each gap's sentence, the row of the character after it, its n-grams and whether it is cut."""
    gaps, row = [], 0
    for number, sentence in enumerate(sentences):
        text, cuts = f"__{sentence.text}__", {span.start for span in sentence.word_spans()}
        for at in range(1, len(sentence)):
            grams = {f"{n}@{i}": text[at + i : at + i + n] for n in (1, 2) for i in range(5 - n)}
            grams |= {"from the start": str(at), "to the end": str(len(sentence) - at)}
            gaps.append((number, row + at, grams, at in cuts))
        row += len(sentence)
    return [np.array(column) for column in zip(*gaps, strict=True)]


def test_the_gap_probe_and_its_floor_equal_scikit_learn():
    made = Made(lambda sentences, noise: noisy(starts(sentences), noise, 1.5))
    result = made.measure()
    (_, after, grams, cuts), dev, test = map(plain_gaps, SPLITS.values())

    def fit(c, inputs, targets):
        return LogisticRegression(C=c, tol=1e-9, max_iter=2000).fit(inputs, targets)

    def bits(model, inputs, targets):
        return log_loss(targets, model.predict_proba(inputs)) / math.log(2)

    coder = DictVectorizer()
    sparse, dev_sparse, test_sparse = (
        coder.fit_transform(grams),
        *map(coder.transform, (dev[2], test[2])),
    )
    floor = min(
        (fit(c, sparse, cuts) for c in (1, 10, 100)), key=lambda m: bits(m, dev_sparse, dev[3])
    )
    assert result.bits(result.full.floors["ngrams"])[0] == pytest.approx(
        bits(floor, test_sparse, test[3]), abs=1e-3
    )
    held_out, block = np.zeros(len(cuts)), np.arange(len(cuts)) * 5 // len(cuts)
    for fold in range(5):
        rest = fit(floor.C, sparse[block != fold], cuts[block != fold])
        held_out[block == fold] = rest.decision_function(sparse[block == fold])

    def inputs(split, rows, logits):
        vectors = made.vectors[split].double().numpy()
        return np.column_stack([vectors[rows - 1], vectors[rows], logits])

    scaler = StandardScaler()
    x = scaler.fit_transform(inputs("train", after, held_out))
    y = scaler.transform(inputs("test", test[1], floor.decision_function(test_sparse)))
    x[:, -1], y[:, -1] = 100 * x[:, -1], 100 * y[:, -1]  # which takes the penalty off the logit
    alone, both = fit(0.01, x[:, :-1], cuts), fit(0.01, x, cuts)
    expected = {"bits": bits(alone, y[:, :-1], test[3]), "bits_with_ngrams": bits(both, y, test[3])}
    baseline = bits(fit(0.01, x[:, -1:], cuts), y[:, -1:], test[3])
    expected["bits_beyond_ngrams"] = baseline - expected["bits_with_ngrams"]
    found = {name: rows[0] for name, rows in result.measures(result.full, 1).items()}
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-3)
    assert expected["bits_beyond_ngrams"] > 0.05

    guesses, right, total = iter(alone.predict(y[:, :-1])), 0, 0
    for sentence in SPLITS["test"]:
        edges = [0, *(at for at in range(1, len(sentence)) if next(guesses)), len(sentence)]
        words = set(zip(edges, edges[1:], strict=False))  # noqa: RUF007
        right += len(words & {(span.start, span.end) for span in sentence.word_spans()})
        total += len(words) + len(sentence.words)
    assert found["f1"] == pytest.approx(200 * right / total, abs=0.1)


def copy_of_ngrams(sentences, _noise):
    """A fixed vector for each character, and for its bigram with the one before."""

    @cache
    def vector(gram):
        return np.random.default_rng(list(map(ord, gram))).normal(size=32)

    grams = (f"_{s.text}"[at : at + 2] for s in sentences for at in range(len(s)))
    return np.array([[*vector(gram), *vector(gram[1])] for gram in grams])


def copy_of_token_edges(sentences, noise):
    """A tokenizer that finds most words, and vectors that say only where its tokens start."""
    first = starts(sentences) ^ (noise.random(len(starts(sentences))) < 0.1)
    places = np.eye(4)[2 * first + np.roll(first, -1)]
    return np.column_stack([*[first] * 20, places])


@pytest.mark.parametrize(
    "made",
    [
        lambda: Made(lambda sentences, noise: noise.normal(size=(len(starts(sentences)), 16))),
        lambda: Made(copy_of_ngrams),
        lambda: Made(copy_of_token_edges, by_character=False),
    ],
    ids=["noise", "n-grams", "token edges"],
)
def test_vectors_that_add_nothing_show_no_bits(made):
    assert made().scores()["bits_beyond_ngrams"].low <= NEGLIGIBLE_BITS


def test_it_does_not_matter_on_which_side_of_a_gap_the_cut_is_coded():
    before = Made(lambda sentences, noise: noisy(starts(sentences), noise, 0.35)).scores()
    after = Made(lambda s, noise: noisy(np.roll(starts(s), -1), noise, 0.35)).scores()
    assert before["f1"].value == pytest.approx(after["f1"].value, abs=1) and after["f1"].value > 95
    assert min(before["bits_beyond_ngrams"].low, after["bits_beyond_ngrams"].low) > 0.1


def test_the_curve_has_several_samples_and_never_trains_on_held_out_text():
    made = Made(lambda sentences, noise: noisy(starts(sentences), noise, 1))
    curve = Curve(sizes=(300, 10**6), samples=3, ngram_sizes=(8000, 10**6))
    result = made.measure((1e-5, 1.0), curve, SPLITS["test"] + language(400, 4))
    assert list(result.curve) == [300, 8000] and result.full.layers[1].alone.c == 1
    assert len({sample.layers[1].alone.f1 for sample in result.curve[300]}) == 3
    assert all(300 <= sample.characters < 340 for sample in result.curve[300])
    small, full, large = (
        s.floors["ngrams"].f1 for s in (result.curve[300][0], result.full, result.curve[8000][0])
    )
    assert small < full < large
    assert result.curve[8000] == made.measure((1.0,), curve, language(400, 4)).curve[8000]


def test_the_text_that_ngrams_need_by_hand():
    curve = [(100, 50), (10_000, 70)]
    assert text_to_match(curve, 60) == (1000, ())
    assert text_to_match(curve, 71) == (10_000, (NEVER_MATCHED,))
    assert text_to_match(curve, 49) == (100, (MATCHED_AT_ONCE,))


@pytest.mark.parametrize("kind", ["bert", "xlmr"])
def test_the_command(models, tmp_path, cli, kind):
    for split, seed in (("train", 0), ("test", 1)):
        (tmp_path / split).write_text(toy.as_words(toy.sentences(80, seed)))
    files = ["--train", tmp_path / "train", "--test", tmp_path / "test", "--out", tmp_path / "out"]
    output = cli("probe", *files, "--model", models[kind], "--layers", "0,2", "--readout", "gap")
    table = pandas.read_csv(tmp_path / "out/scores.csv")
    assert list(table)[:5] == ["layer", "f1", "bits", "f1_with_ngrams", "bits_beyond_ngrams"]
    assert list(table["layer"]) == [0, 2] and table["best"].sum() == 1
    assert (", tokenizer " in output) == (kind == "xlmr")
    assert "another --out" in cli("probe", *files, "--model", models[kind], status=2)


def test_dev_chooses_c_as_if_all_were_tried():
    def many_weak_columns(sentences, noise):
        return starts(sentences)[:, None] + 6 * noise.normal(size=(len(starts(sentences)), 60))

    made, cs = Made(many_weak_columns), Gaps().c_choices
    each = [made.measure([c]).full.layers[1] for c in cs]
    chosen = made.measure(cs).full.layers[1]
    for kind in ("alone", "with_ngrams"):
        best = min((getattr(scores, kind) for scores in each), key=lambda found: found.dev_bits)
        assert getattr(chosen, kind).c == best.c and best.c not in (cs[0], cs[-1])
        assert getattr(chosen, kind).bits == pytest.approx(best.bits, abs=0.02)


def test_edges_and_insides_have_their_own_classifiers():
    """A column means a cut at a token's edge, and no cut inside a token."""

    def make(sentences, noise):
        cuts = starts(sentences)
        first = noise.random(len(cuts)) < 0.5
        first[np.cumsum([0, *map(len, sentences[:-1])])] = True
        places = np.eye(4)[2 * first + np.roll(first, -1)]
        return np.column_stack([noisy((cuts == first).astype(float), noise, 1), places])

    made = Made(make, by_character=False)
    (_, after, _, cuts), _, (_, test_after, _, test_cuts) = map(plain_gaps, SPLITS.values())
    train, test = (made.vectors[split].double().numpy() for split in ("train", "test"))
    nats = 0
    for is_edge in (True, False):
        fit_on, score_on = (
            v[at, -2:].any(1) == is_edge for v, at in ((train, after), (test, test_after))
        )
        x, y = (
            np.hstack([v[at - 1, :4], v[at, :4]])
            for v, at in ((train, after[fit_on]), (test, test_after[score_on]))
        )
        scaler = StandardScaler().fit(x)
        model = LogisticRegression(C=0.01).fit(scaler.transform(x), cuts[fit_on])
        nats += log_loss(
            test_cuts[score_on], model.predict_proba(scaler.transform(y)), normalize=False
        )
    expected = nats / len(test_cuts) / math.log(2)
    assert made.scores()["bits"].value == pytest.approx(expected, abs=0.005) and expected < 0.7


def test_a_look_ahead_reads_the_second_character_after_a_gap():
    """Each vector tells only of the gap before the character before it."""
    made = Made(lambda sentences, noise: noisy(np.roll(starts(sentences), 1), noise))
    near, far = (made.measure(look_ahead=ahead).full.layers[1].alone.f1 for ahead in (False, True))
    assert near < 60 and far > 80
