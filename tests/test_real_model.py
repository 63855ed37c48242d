"""A few published values, on the real model and People's Daily."""

import shutil
from collections import Counter
from pathlib import Path

import pytest
import torch
import toy
import transformers
from families import save_as_pickle
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import wordprobe
from wordprobe.api.models import open_model
from wordprobe.corpora.records import Example
from wordprobe.corpora.sources import SourceFinder
from wordprobe.corpora.splits import count, prepare_corpus
from wordprobe.keys import Attention, Lora, Training
from wordprobe.layout import TEMPLATES
from wordprobe.measures.attention.compute import attention_statistics, read_sentences
from wordprobe.measures.floors.compute import measure_floors
from wordprobe.models.checkpoints import find_checkpoint
from wordprobe.models.settings import PAPER_MODEL
from wordprobe.runs.params import load_params
from wordprobe.scores.words import Gold
from wordprobe.tuning.finetune import FineTuner

pytestmark = pytest.mark.xdist_group("real")
# Pinned, since what `main` names can change.
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMOL_REVISION = "12fd25f77366fa6b3b4b768ec3050bf629380bac"
FLAN = "google/flan-t5-small"
FLAN_REVISION = "0fc9ddf78a1e988dac52e2dac162b0ede4fd74ab"


@pytest.fixture(scope="module")
def bert():
    return open_model(PAPER_MODEL, "cpu", False)


@pytest.fixture(scope="module")
def daily():
    corpus = load_params(TEMPLATES / "presets/quick.yaml").corpus["pku"]
    return prepare_corpus(corpus, 0, SourceFinder(Path())).raw


def test_the_papers_sentences(bert, daily):
    assert count(daily) == {"sentences": 19484, "words": 1121447, "characters": 1841657}
    kept = [s for s, _ in read_sentences(daily, bert.aligner, "published", Counter())]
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


@pytest.mark.slow
def test_bert_as_a_pickle_with_a_word_list(bert, tmp_path, capsys):
    folder = save_as_pickle(bert.checkpoint.folder, tmp_path / "bare", bert.aligner.tokenizer)
    shutil.copyfile(bert.checkpoint.folder / "vocab.txt", folder / "vocab.txt")
    texts, bare = ["我们明天去图书馆看书。"], open_model(folder, "cpu", False)
    assert "does not say whether to lower-case" in capsys.readouterr().err
    assert torch.equal(*(model.vectors(texts, [12], torch.float32) for model in (bert, bare)))


@pytest.mark.slow
def test_a_decoder_is_probed_tuned_with_lora_and_probed_again(daily, tmp_path):
    short = [sentence for sentence in daily if 8 <= len(sentence) <= 30]
    for split, sentences in (("train", short[:40]), ("dev", short[40:45]), ("test", short[45:60])):
        (tmp_path / split).write_text(toy.as_words(sentences), encoding="utf-8")

    def probe(model, out):
        files = (tmp_path / name for name in ("train", "test", out))
        table = wordprobe.train_probes(*files, dev=tmp_path / "dev", model=model, layers=[0, 21])
        assert set(table["tokens"]) == {"own"} and set(table["unknown_percent"]) == {0}
        return table["f1"].tolist()

    examples = [Example(s.text, spans=tuple(s.word_spans())) for s in short[60:100]]
    training = Training(steps=4, batch_size=4, micro_batch_size=2, learning_rate=1e-3, lora=Lora())
    smol = find_checkpoint(SMOL, SMOL_REVISION)
    tuner = FineTuner("tagging", smol, examples[4:], examples[:4], training)
    tuner.fit(0, tmp_path / "tuned", tmp_path)
    before, after = probe(smol.folder, "before"), probe(tmp_path / "tuned", "after")
    assert before[0] == after[0]  # LoRA leaves the embeddings alone
    assert before[1] != after[1] and min(before[1], after[1]) > 35


@pytest.mark.slow
def test_t5_loads_and_says_that_it_cannot_read_chinese(capsys):
    t5, text = open_model(FLAN, "cpu", revision=FLAN_REVISION), "reading"
    assert "cannot read Chinese" in capsys.readouterr().err
    t5.check_attention()
    stock = transformers.T5EncoderModel.from_pretrained(t5.checkpoint.folder)
    expected = stock(**t5.aligner.tokenizer(text, return_tensors="pt"))[0][0, 0]
    found = t5.vectors([text], [t5.depth], torch.float32)[0, 0, : len(expected)]
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)
