"""Each verdict both ways: on a model that has learned words, and on models that cannot have."""

import html
import re

import invented
import pytest
import toy

import wordprobe
from wordprobe.keys import Gaps

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("earned")]


TRAINING_SENTENCES = 32 * 300
REPAIR = "Does it repair its tokenizer?"
QUESTIONS = ("Does the model encode word structure?", "In which layers?", "Does it use them?")


def run_study(root, base, further=None, text=None, **changes):
    changes = {
        **{"tasks": [], "reprobe": [], "skip": ["attention", "knockout", "floors"]},
        "corpus": {
            "toy": {"train": "toy.txt", "characters": {"train": 1500, "dev": 600, "test": 2500}}
        },
        "task": {},
        "gaps.c_choices": list(Gaps().c_choices),
        "steering": {},
        "gaps.curve": {"sizes": [], "ngram_sizes": []},
        "further_models": {name: {"name": folder} for name, folder in (further or {}).items()},
    } | changes
    toy.make_project(root, base, **changes)
    (root / "toy.txt").write_text(text or toy.as_words(invented.sentences(900)))
    toy.run_here(root)
    return root


def answer(root, question):
    page = html.unescape(re.sub("<[^>]+>", " ", (root / "metrics/report.html").read_text()))
    return " ".join(page.rpartition(question)[2].split())[:400]


@pytest.fixture(scope="module")
def known(tmp_path_factory):
    """Models by what they know."""
    folder = tmp_path_factory.mktemp("known")
    texts = {
        "words": invented.texts_of_words(TRAINING_SENTENCES),
        "bigrams": invented.texts_of_bigrams(TRAINING_SENTENCES),
        "nothing": [],
    }
    models = {
        name: invented.save_model(folder / name, texts=given) for name, given in texts.items()
    }
    return models | {"encoder": invented.save_model(folder / "encoder", "encoder")}


def test_a_model_that_has_learned_the_words_gets_each_yes_and_the_only_rank(known, tmp_path):
    root = run_study(
        tmp_path, known["words"], {name: known[name] for name in ("bigrams", "nothing", "encoder")}
    )
    assert [answer(root, question)[:4] for question in (QUESTIONS[0], QUESTIONS[2])] == ["Yes."] * 2
    assert not answer(root, QUESTIONS[1]).startswith("No verdict")
    assert answer(root, REPAIR).startswith("Yes. Its vectors put split words together. Its tokens")
    assert "only words has a rank. No rank: " in answer(root, "Which model knows words best?")
    cells = toy.cells(root)
    for column in ("rank", "steering"):
        assert cells[f"leaderboard/toy/base/{column}"]["value"] == "1"
        for name in ("bigrams", "nothing", "encoder"):
            assert cells[f"leaderboard/toy/{name}/{column}"]["value"] == ""
    assert "its vectors add nothing" in cells["leaderboard/toy/nothing/rank"]["note"]
    assert "| Yes |" in (root / "metrics/tables.md").read_text()
    assert wordprobe.verify("leaderboard/toy/base/rank", study=root)


@pytest.mark.parametrize("name", ["bigrams", "nothing"])
def test_a_model_that_knows_no_word_gets_no_yes(known, tmp_path, name):
    root = run_study(tmp_path, known[name])
    assert answer(root, REPAIR).startswith("Not shown.")
    assert [answer(root, question)[:10] for question in QUESTIONS] == [
        "Not shown.",
        "No verdict",
        "Not shown.",
    ]


def test_the_command_gives_the_verdict_of_the_study(known, tmp_path, cli):
    (file := tmp_path / "text").write_text(toy.as_words(invented.sentences(900)))
    for name, verdict in {"words": "yes", "bigrams": "not shown"}.items():
        said = cli(
            "steer", file, "--model", known[name], "--max-chars", 2500, "--out", tmp_path / name
        )
        assert f"The verdict: {verdict}." in said
    lines = (tmp_path / "words/steering.csv").read_text().splitlines()
    assert lines[0].startswith("layer,effect,low,high,") and lines[-1].startswith("all,")
    few = wordprobe.steer(file, out=tmp_path / "few", model=known["words"], max_chars=150)
    assert few["weight"][0] < 100 and few["verdict"].iloc[-1] == "no verdict"
    # Lines of one character have no site, and so are no evidence.
    long = toy.as_words(invented.sentences(1200)[-20:]) + "\n".join(invented.CHARACTERS[:12])
    (tmp_path / "long").write_text(long)
    padded = wordprobe.steer(
        file, tmp_path / "long", tmp_path / "padded", model=known["words"], format="words:unchecked"
    )
    assert padded["low"].iloc[-1] > 0.003 and padded["verdict"].iloc[-1] == "no verdict"


def test_models_that_are_tied_are_named(known, tmp_path):
    root = run_study(
        tmp_path,
        known["words"],
        {"twin": known["words"]},
        skip=["attention", "steering", "knockout"],
    )
    assert "Tied, with no detectable difference: words and twin." in answer(root, "words best?")
    assert "words: In which layers?" in toy.page(root)


def test_a_model_that_cannot_read_the_text_gets_no_verdict(known, tmp_path):
    """It would get each Yes, but for two characters of the text that it lacks."""
    text = toy.as_words(invented.sentences(900))
    root = run_study(
        tmp_path,
        known["words"],
        {"twin": known["words"]},
        text.translate(str.maketrans("".join(invented.CHARACTERS[:2]), "甲乙")),
    )
    for question in QUESTIONS:
        assert answer(root, question).startswith(
            "No verdict: 10% or more of the characters are unknown"
        )
    cells = toy.cells(root)
    assert float(cells["gapbest/base/toy/bits_beyond_ngrams"]["low"]) > 0.01
    assert (
        cells["leaderboard/toy/twin/rank"]["value"]
        == cells["leaderboard/toy/twin/steering"]["value"]
        == ""
    )


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["encoder", "decoder"])
def test_random_weights_seldom_get_a_yes(tmp_path, kind, undrawn):
    first, *others = (invented.save_model(tmp_path / f"m{n}", kind, seed=n) for n in range(20))
    further = {
        f"m{n}": {"name": folder, "measures": ["attention"]} for n, folder in enumerate(others, 1)
    }
    cells = toy.cells(run_study(tmp_path / "study", first, further_models=further)).values()
    for column in ("rank", "steering"):
        found = [c["value"] for c in cells if (c["table"], c["column"]) == ("leaderboard", column)]
        assert len(found) == 20 and sum(map(bool, found)) <= 2
    excess = [
        float(c["value"] or 0)
        for c in cells
        if (c["table"], c["column"]) == ("wordheads", "excess")
    ]
    assert len(excess) == 4 * 19 and max(excess) < 0.2
