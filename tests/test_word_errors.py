"""Which words a probe misses, against plain loops."""

import json
from collections import Counter
from itertools import accumulate, pairwise

import pandas
import pytest
import toy

import wordprobe
from wordprobe import WordprobeError
from wordprobe.corpora.prepared import Corpus


@pytest.fixture(scope="module")
def scored(tmp_path_factory, models):
    folder = tmp_path_factory.mktemp("errors")
    (folder / "news.txt").write_text(toy.as_tagged(toy.sentences(900)))
    corpus = {"train": folder / "news.txt", "characters": {"train": 150, "dev": 300, "test": 1500}}
    given = [models["bert"], models["xlmr"]]
    return wordprobe.run(["probe", "floors", "gaps"], given, {"news": corpus}, folder / "out")


def spans(words):
    return list(pairwise(accumulate(map(len, words), initial=0)))


@pytest.mark.parametrize("model", ["base", "xlmr"])
def test_recall_is_the_probes_own(scored, model):
    cells = scored.cells["value"]
    tags = wordprobe.word_errors(scored, of=model, readout="tags")
    row = "news" if model == "base" else f"{model}/news"
    assert 0 < 100 * tags["found"].mean() < 100
    assert 100 * tags["found"].mean() == pytest.approx(cells[f"errors/{row}/recall"], abs=1e-4)
    new = tags.query("count == 0")["found"]
    assert 100 * new.mean() == pytest.approx(cells[f"errors/{row}/oov_recall"], abs=1e-4)
    result = scored.result("gaps", model)
    counts = result.full.layers[result.best_layer].alone.counts
    found = wordprobe.word_errors(scored, of=model).groupby("sentence")["found"].sum()
    assert list(2 * found) == counts.twice_correct


def test_each_row_is_its_own_word_even_if_that_is_repeated(scored):
    words = wordprobe.word_errors(scored)
    assert ",".join(words) == "sentence,position,word,tag,length,count,found,predicted"
    sentences, expected = wordprobe.probe_errors(scored, include_correct=True), []
    for row in sentences.itertuples():
        guesses = dict(zip(spans(row.predicted), row.predicted, strict=True))
        for position, (word, span) in enumerate(zip(row.gold, spans(row.gold), strict=True)):
            touching = [w for (a, b), w in guesses.items() if a < span[1] and b > span[0]]
            expected.append([row.sentence, position, word, span in guesses, " ".join(touching)])
    assert words[["sentence", "position", "word", "found", "predicted"]].values.tolist() == expected
    assert (words.groupby(["sentence", "word"])["found"].nunique() > 1).any()
    assert all(word in toy.LEXICON.get(tag, "。") for word, tag in words[["word", "tag"]].values)


def test_groups_add_up_and_stand_beside_the_stored_baseline(scored, cli):
    table, words = wordprobe.word_recall(scored), wordprobe.word_errors(scored)
    assert set(table.groupby("by")["words"].sum()) == {len(words)}
    rows = table.set_index(["by", "group"])
    for place, chosen in {
        ("length", "4 or more"): "length >= 4",
        ("tag", "ns"): "tag == 'ns'",
        ("count", "2 to 9"): "2 <= count <= 9",
    }.items():
        assert rows["recall"][place] == pytest.approx(100 * words.query(chosen)["found"].mean())
    baseline = scored.result("gaps").full.floors["ngrams"].counts
    assert rows["baseline"]["all", "all"] == pytest.approx(
        50 * sum(baseline.twice_correct) / len(words)
    )
    assert rows["low"].isna()["length", "4 or more"] and rows["low"].notna()["length", "2"]
    (whole,) = json.loads(
        cli("errors", scored.__fspath__(), "--by", "", "--readout", "tags", "--json")
    )
    own = scored.cells.loc["errors/news/recall", ["value", "low", "high"]]
    assert [whole[key] for key in ("recall", "low", "high")] == pytest.approx(list(own), abs=1e-4)
    tagger = scored.result("floors").counts["ngram"]
    assert whole["baseline"] == pytest.approx(50 * sum(tagger.twice_correct) / len(words))
    assert "tag ns" in cli("errors", scored.__fspath__(), "--by", "tag")


OTHER = toy.sentences(200, seed=5)
COUNTS = Counter(word for sentence in OTHER for word in sentence.words)
FRAME = pandas.DataFrame(COUNTS.items(), columns=["word", "count"])


@pytest.mark.parametrize(
    "text",
    [
        toy.as_words(OTHER),
        toy.as_tagged(OTHER),
        "".join(f"{word} {count} n\n" for word, count in COUNTS.items()),
        "word,count\n" + "".join(f"{word},{count}\n" for word, count in COUNTS.items()),
        "".join(f"{count:7} {word}\n" for word, count in COUNTS.items()),
        "".join(f"{word}\n" for word in COUNTS.elements()),
        FRAME.to_csv() + f"{len(FRAME)},二０００,7\n",
        FRAME.assign(rank=FRAME["count"].rank().astype(int))[["word", "rank", "count"]].to_csv(
            sep="\t"
        ),
        "".join(f"{word}: {count}\n" for word, count in COUNTS.items()),
        json.dumps(COUNTS),
    ],
    ids=[
        "segmented",
        "tagged",
        "jieba",
        "csv",
        "uniq",
        "a word on each line",
        "pandas",
        "ranks",
        "colons",
        "json",
    ],
)
def test_frequencies_are_read_from_a_text_or_a_list(scored, tmp_path, text):
    (tmp_path / "counts.txt").write_text(text)
    words = wordprobe.word_errors(scored, frequencies=tmp_path / "counts.txt")
    assert list(words["count"]) == [COUNTS[word] for word in words["word"]]


def test_frequencies_may_be_in_memory_and_must_have_some_test_word(scored):
    for given in (COUNTS, FRAME, pandas.Series(COUNTS)):
        words = wordprobe.word_errors(scored, frequencies=given)
        assert list(words["count"]) == [COUNTS[word] for word in words["word"]]
    with pytest.raises(WordprobeError, match="none of the test words"):
        wordprobe.word_errors(scored, frequencies={"甲乙": 3, "丙丁": 9})


def test_in_unsegmented_text_a_word_is_a_string(scored):
    lines = [sentence.text for sentence in OTHER]
    words = wordprobe.word_errors(scored, frequencies=lines).drop_duplicates("word")
    for word, count in words[["word", "count"]].values:
        assert count == sum(line.startswith(word, at) for line in lines for at in range(len(line)))


@pytest.mark.parametrize(
    ("line", "said"), [("{0} {1}", "may be ranks"), ("{1} 0.{0}5", "Give counts, and not rates")]
)
def test_ranks_and_rates_are_not_taken_for_counts(scored, line, said):
    with pytest.raises(WordprobeError, match=said):
        wordprobe.word_errors(scored, frequencies=[line.format(*e) for e in enumerate(COUNTS, 1)])


def test_spaces_and_empty_rows_change_no_count(scored):
    lines = ["word, count", *(f"{word}, {count}" for word, count in COUNTS.items()), *[","] * 9]
    words = wordprobe.word_errors(scored, frequencies=lines)
    assert list(words["count"]) == [COUNTS[word] for word in words["word"]]


@pytest.mark.parametrize("count", ["", "n/a", "NaN"])
def test_a_first_word_without_a_count_is_not_taken_for_the_heading(scored, count):
    first, *others = COUNTS
    lines = ["word,count", f"{first},{count}", *(f"{word},{COUNTS[word]}" for word in others)]
    with pytest.raises(WordprobeError, match=f"'{first}' has no whole number"):
        wordprobe.word_errors(scored, frequencies=lines)


def test_any_model_of_a_project(reproduced):
    root = reproduced[0]
    words = wordprobe.word_errors(root, of="pos")
    assert 100 * words["found"].mean() == pytest.approx(
        float(toy.cells(root)["errors/pos/toy/recall"]["value"]), abs=1e-4
    )
    assert words.equals(wordprobe.word_errors(root / "models/probes/base/toy", of="pos"))
    trained = Counter(
        word for sentence in Corpus.load(root, "toy").train for word in sentence.words
    )
    assert list(words["count"]) == [trained[word] for word in words["word"]]
    with pytest.raises(WordprobeError, match="as `of`: base, pos, mood"):
        wordprobe.word_errors(root, of="bert")
