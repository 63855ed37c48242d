"""A few published values, on the real model and People's Daily."""

from collections import Counter
from pathlib import Path

import pytest
import torch
import transformers
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from wordprobe.analyses.attention.settings import Attention
from wordprobe.analyses.attention.statistics import attention_statistics, published_sentences
from wordprobe.analyses.floors.floors import measure_floors
from wordprobe.api.inputs import open_model
from wordprobe.api.project import TEMPLATES
from wordprobe.corpora.sources import Library
from wordprobe.corpora.splits import count, prepare_corpus
from wordprobe.encoder.snapshot import PAPER_MODEL
from wordprobe.params import load_params
from wordprobe.segmentation.scores import Gold

pytestmark = pytest.mark.xdist_group("real")


@pytest.fixture(scope="module")
def bert():
    return open_model(PAPER_MODEL, "cpu", False)


@pytest.fixture(scope="module")
def daily():
    corpus = load_params(TEMPLATES / "presets/quick.yaml").corpus["pku"]
    return prepare_corpus(corpus, 0, Library(Path())).for_attention


def test_the_papers_sentences(bert, daily):
    assert count(daily) == {"sentences": 19484, "words": 1121447, "characters": 1841657}
    kept = list(published_sentences(daily, bert.aligner, Counter()))
    assert len(kept) == 10441
    assert sum(map(len, kept)) / len(kept) == pytest.approx(35.8, abs=0.05)


def test_the_papers_best_heads(bert, daily, tmp_path):
    result = attention_statistics(bert, daily, Attention(characters=2500), 0, tmp_path)
    published = {"curr": ((12, 2), 60.3), "prev": ((7, 4), 91.7), "cls": ((3, 4), 68.7)}
    for pattern, (head, percent) in published.items():
        assert result.best_head(pattern) == head
        assert result.at(pattern, head).value == pytest.approx(percent, abs=3)
    assert result.at("first_last", (3, 10)).value == pytest.approx(58.4, abs=8)
    back, same, ahead = (result.ranked(f"word_{n}")[0][0] for n in ("back1", "same", "ahead1"))
    assert back > max(same, ahead)


def test_the_ngram_floor_is_solved_to_the_end(daily):
    """Real text, because in the toy language a loose fit scores the same."""
    splits = {"train": daily[:40], "dev": daily[40:50], "test": daily[50:350]}
    train, test = Gold(splits["train"]), Gold(splits["test"])

    def ngrams(gold):
        for text in (f"  {sentence.text}  " for sentence in gold.sentences):
            for window in (text[i : i + 5] for i in range(len(text) - 4)):
                yield {f"{i}{window[i : i + n]}": 1 for n in (1, 2) for i in range(6 - n)}

    floors = measure_floors(splits, "boundary")
    solver = LogisticRegression(C=floors.ngram_c, tol=1e-10, max_iter=5000)
    fit = make_pipeline(DictVectorizer(), solver).fit(list(ngrams(train)), train.tags)
    expected = test.f1(fit.predict(list(ngrams(test))), "boundary")
    assert floors.f1["ngram"].value == pytest.approx(expected, abs=0.01)


def test_the_tuned_pass_agrees_with_stock(bert):
    texts = ["我们明天去图书馆看书。", "这只猫很安静"]
    stock = transformers.AutoModel.from_pretrained(bert.checkpoint.folder)
    outputs = (
        stock(**bert.aligner.tokenizer(t, return_tensors="pt"), output_hidden_states=True)
        for t in texts
    )
    expected = torch.cat([torch.cat(output.hidden_states)[:, 1:-1] for output in outputs], 1)
    torch.testing.assert_close(
        bert.vectors(texts, list(range(13)), torch.float32), expected, atol=1e-4, rtol=0
    )
