"""Pools share no sentence, and budgets only extend."""

from itertools import combinations

import pytest
import toy

from wordprobe.corpora.records import within_budget
from wordprobe.corpora.settings import Budgets, CorpusKeys, Source, TaskData
from wordprobe.corpora.sources import SourceFinder
from wordprobe.corpora.splits import prepare_corpus
from wordprobe.corpora.tasks import prepare_task

SHARED = Source(path="f", shared=True)


@pytest.fixture
def library(tmp_path):
    (tmp_path / "f").write_text(toy.as_tagged(toy.sentences(600) + toy.sentences(200)))
    return SourceFinder(tmp_path)


def test_no_sentence_is_in_two_places(library):
    corpus = prepare_corpus(CorpusKeys(train=SHARED, characters=Budgets(train=2000)), 0, library)
    task = prepare_task("tagging", TaskData(train=SHARED), 0, library)
    groups = [*corpus.splits.values(), task.train, task.dev]
    for first, second in combinations([{item.text for item in group} for group in groups], 2):
        assert first and not first & second
    assert len(corpus.raw) == 800
    ranks_heads = {sentence.text for sentence in within_budget(corpus.raw, 2000)}
    assert not ranks_heads & {item.text for group in groups[1:] for item in group}


def test_a_larger_budget_extends_a_smaller_one(library):
    def splits(size, seed=0):
        budgets = Budgets(train=size, dev=size, test=size)
        return prepare_corpus(CorpusKeys(train=SHARED, characters=budgets), seed, library).splits

    small, large = splits(200), splits(800)
    for name, sample in small.items():
        assert sample == large[name][: len(sample)] != large[name]
        assert sum(map(len, sample[:-1])) < 200 <= sum(map(len, sample))
    assert splits(200, seed=1) != small


def test_an_unshared_source_loses_nothing(library):
    prepared = prepare_corpus(CorpusKeys(train="f", max_length=20), 0, library)
    assert sum(map(len, prepared.splits.values())) + prepared.summary.too_long == 800 - len(
        prepared.summary.left_out
    )
    assert max(len(s) for split in prepared.splits.values() for s in split) == 20


def test_the_papers_split_full_width_and_overlap(tmp_path):
    (tmp_path / "train").write_text("".join(f"猫 {n} 书\n" for n in range(20)))
    (tmp_path / "test").write_text("猫 １ 书\n看 a\n")
    corpus = CorpusKeys(
        train="train", test="test", dev_from="tail", full_width=True, keep_seen=True
    )
    prepared = prepare_corpus(corpus, 0, SourceFinder(tmp_path))
    assert {s.text for s in prepared.splits["dev"]} == {"猫１８书", "猫１９书"}
    assert {s.text for s in prepared.splits["test"]} == {"猫１书", "看ａ"}
    assert (len(prepared.splits["train"]), prepared.summary.test_in_train) == (18, 1)
    prepared = prepare_corpus(
        corpus.model_copy(update={"keep_seen": False}), 0, SourceFinder(tmp_path)
    )
    assert [s.text for s in prepared.splits["test"]] == ["看ａ"]
