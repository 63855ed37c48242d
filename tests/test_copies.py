"""The one rule of "seen": for train, dev, tasks and repeats within test."""

import math
import random
from collections import Counter

import pytest
import toy
from hypothesis import given
from hypothesis import strategies as st

import wordprobe
from wordprobe.corpora.copies import originals, seen_in

CHARACTERS = [chr(0x4E00 + number) for number in range(3000)]


def plainly_seen(others, texts):
    """The rule as the manual states it, for texts of letters alone."""
    counts = Counter("".join(texts))
    entropy = -sum(n / counts.total() * math.log2(n / counts.total()) for n in counts.values())
    for text in texts:
        run = min(len(text), math.ceil(72 / max(entropy, 3)))
        starts = [
            at for at in range(len(text) - run + 1) if any(text[at : at + run] in o for o in others)
        ]
        yield 3 * len({at + step for at in starts for step in range(run)}) >= 2 * len(text)


@given(st.integers(0, 10**6))
def test_the_rule_is_that_of_a_plain_loop(seed):
    chance = random.Random(seed)
    pieces = ["".join(chance.choices(CHARACTERS, k=chance.randint(1, 14))) for _ in range(40)]
    others, texts = (
        ["".join(chance.choices(pieces, k=chance.randint(1, 3))) for _ in range(n)]
        for n in (15, 30)
    )
    assert seen_in(others, texts) == list(plainly_seen(others, texts))


def test_width_case_digits_and_punctuation_make_no_new_sentence():
    texts = [
        "第3班的DNA实验做完了。",
        "第１２班的ｄｎａ实验，做完了！",
        "老木匠修好了那把椅子",
        "1998",
        "１９９８",
        "7",
    ]
    assert originals(texts) == [0, 0, 2, 3, 3, 5]
    assert seen_in(["他说：老木匠修好了那把椅子，然后走了。"], texts) == [
        False,
        False,
        True,
        *[False] * 3,
    ]
    assert seen_in([], texts) == [False] * 6 and seen_in(texts, []) == originals([]) == []


def near_copies(sentences, count):
    return [[*s.words[:3], str(number), *s.words[3:]] for s in sentences for number in range(count)]


def test_near_copies_get_no_verdict(models, capsys):
    long = [sentence for sentence in toy.sentences(200) if len(sentence) > 20]
    with pytest.raises(wordprobe.WordprobeError, match="near copy"):
        wordprobe.inspect_model(
            models["bert"], near_copies(long[:25], 100), format="lists:unchecked"
        )
    train, options = (
        [s.words for s in toy.sentences(150, 1)],
        {"model": models["bert"], "layers": [1]},
    )
    wordprobe.train_probes(train, near_copies(long[:25], 8), format="lists:unchecked", **options)
    said = capsys.readouterr().err
    assert "under 30 different test sentences" in said and "are repeats" in said
    wordprobe.train_probes(
        train,
        near_copies(long[:50], 1),
        dev=near_copies(long[:50], 3)[2::3],
        format="lists:unchecked",
        **options,
    )
    assert "test sentences are in dev" in capsys.readouterr().err


def test_a_task_that_trains_on_passages_has_seen_their_sentences(tmp_path, models, undrawn):
    changes = {"tasks": ["mood"], "skip": ["attention", "floors", "gaps", "steering", "knockout"]}
    root = toy.make_project(tmp_path, models["bert"], **changes)
    texts = [sentence.text for sentence in toy.sentences(500)]
    passages = [("".join(texts[at : at + 4]), at // 4 % 2) for at in range(0, 500, 4)]
    (root / "mood.csv").write_text(toy.as_table(passages))
    toy.run_here(root)
    cells = toy.cells(root)
    tested = int(cells["data/toy/test/sentences"]["value"])
    assert 0.7 * tested < int(cells["overlap/mood/toy"]["value"]) <= tested  # some are its dev's
    assert cells["shift/mood/all"]["value"] and not cells["joint/mood/all"]["value"]
