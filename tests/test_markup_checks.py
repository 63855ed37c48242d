"""Markup that no reader knows is refused, and text that resembles it is not."""

import random

import pytest
import toy
from hypothesis import given, settings
from hypothesis import strategies as st
from test_reading import WRITERS

import wordprobe
from wordprobe import WordprobeError, score_segmentation
from wordprobe.corpora.reading import read_sentences, require_segmented
from wordprobe.corpora.settings import CorpusKeys, Source, TaskData
from wordprobe.corpora.sources import SourceFinder
from wordprobe.corpora.splits import prepare_corpus
from wordprobe.corpora.tasks import prepare_task
from wordprobe.corpora.text import parse_document

CORPORA = st.builds(toy.sentences, st.integers(4, 40), st.integers(0, 1000))
MARKS = st.text("|/\\_#@^~*+=:;,.-·•¦▁｜／、<>[](){}\u200b", min_size=1, max_size=2)
SEPARATORS = st.builds(
    str.format,
    st.sampled_from(["{}", " {} ", "{} ", " {}"]),
    MARKS | st.sampled_from(["<sp>", "SEP", "0", "&nbsp;"]),
)
TAG_PATTERNS = st.builds(
    lambda pattern, mark: pattern.replace("%", mark.replace("{", "{{").replace("}", "}}")),
    st.sampled_from(
        ["{w}%{t}", "{t}%{w}", "{w}%{t}%", "{w} %{t}", "{w} % {t}", "{w}%{n}", "{w}/{t}%{n}"]
    ),
    MARKS,
) | st.sampled_from(["{w}{t}", "{w}{n}", "{w} {t}", "{n} {w}", "{w} {t} {n}", "{w}/词"])
LINE_PATTERNS = st.builds(
    lambda pattern, label: pattern.replace("%", label),
    st.sampled_from(["% {line}", "%\t{line}", "%{line}", "{line}\t%"]),
    st.sampled_from(["{n}", "{n}.", "[{n:04}]", "doc-{n}:", "句{n}", ">", "<s>", "__label__a"]),
)


def read(content, format=None):
    sentences = read_sentences(parse_document(content.encode(), "f"), format)
    require_segmented(sentences, "f")
    return [sentence.words for sentence in sentences]


def assert_clean_or_refused(content, corpus):
    try:
        found = read(content)
    except WordprobeError as error:
        assert str(error).startswith("f, line")
    else:
        assert found == [sentence.words for sentence in corpus]


@settings(max_examples=200)
@given(CORPORA, SEPARATORS)
def test_invented_separators(corpus, separator):
    assert_clean_or_refused("\n".join(separator.join(s.words) for s in corpus), corpus)


@settings(max_examples=200)
@given(CORPORA, TAG_PATTERNS, st.sampled_from([" ", "\n"]))
def test_invented_tags(corpus, pattern, between):
    def line(sentence):
        tagged = enumerate(zip(sentence.words, sentence.tags, strict=True), 1)
        return between.join(pattern.format(w=word, t=tag, n=n) for n, (word, tag) in tagged)

    assert_clean_or_refused("\n\n".join(map(line, corpus)), corpus)


@settings(max_examples=200)
@given(CORPORA, LINE_PATTERNS, st.sampled_from(list(WRITERS)))
def test_invented_line_prefixes_and_suffixes(corpus, pattern, format):
    lines = enumerate(WRITERS[format]([s.words for s in corpus]).splitlines(), 1)
    content = "\n".join(line and pattern.format(n=n, line=line) for n, line in lines)
    assert_clean_or_refused(content, corpus)


@given(CORPORA, st.sampled_from(list(WRITERS)))
def test_markup_is_doubted_through_every_reader(corpus, format):
    marked = [[f"{word}#7" for word in sentence.words] for sentence in corpus]
    with pytest.raises(WordprobeError, match=r"line \d+: .*'#' recurs.*--format \w+:unchecked"):
        read(WRITERS[format](marked), format)


ODD_WORDS = ["/", "3/4", "km/h", "2024年", "12", "（", "）", "[", "]", "GPU", "B超", "A/B", "5%"]


@settings(max_examples=200)
@given(CORPORA, st.sampled_from(list(WRITERS)), st.integers(0, 1000))
def test_every_clean_corpus_is_accepted(corpus, format, seed):
    rng = random.Random(seed)
    sentences = [list(sentence.words) for sentence in corpus]
    for words in sentences:
        words.insert(rng.randrange(len(words)), rng.choice(ODD_WORDS))
    assert read(WRITERS[format](sentences)) == list(map(tuple, sentences))


@pytest.mark.parametrize(
    "content",
    [
        "2001年 他 出生 。\n2007年 他 上学 。\n2019 年 他 毕业 。\n2020年 3月 5日 他 搬家 。",
        "Linux 很 稳 。\nPython 3.11 比 Python 2 快 。\nRust 和 C++ 都 难 。",
        "“ 你 来 吗 ？ ”\n“ 我 不 去 。 ”\n“ 那 算了 。 ”",
        "男 / 女 都 能 报名 。\n限速 60 km/h 。\n请 选 是 / 否 （ 单选 ） 。",
        "the cat sat on a mat .\nshe reads books .\nwe don't know why .\nbirds can fly .",
    ],
)
def test_real_text_that_resembles_markup(content):
    assert read(content) == [tuple(line.split()) for line in content.splitlines()]


@pytest.mark.parametrize("quotes", ["“”", "「」"])
def test_a_dialogue_in_which_every_line_is_speech(quotes):
    speeches = [(quotes[0], *sentence.words, quotes[1]) for sentence in toy.sentences(40)]
    assert read("\n".join(map(" ".join, speeches))) == speeches


def test_tibetan_ends_its_syllables_with_a_mark():
    rng = random.Random(0)
    syllables = [letter + vowel + "་" for letter in "ཀཁགངཅཆཇཉཏཐདན" for vowel in ("", "ི", "ུ")]
    words = ["".join(rng.sample(syllables, rng.randint(1, 2))) for _ in range(240)]
    sentences = [(*words[n : n + 5], words[n + 5][:-1] + "།") for n in range(0, 240, 6)]
    assert read("\n".join(map(" ".join, sentences))) == sentences


def test_no_override_is_offered_where_it_would_fail():
    content = "แมว¦กิน¦ปลา¦ทุก¦วัน¦\nฉัน¦ชอบ¦อ่าน¦หนังสือ¦มาก¦\nเขา¦ไป¦โรงเรียน¦แล้ว¦\n"
    with pytest.raises(WordprobeError, match=r"'¦' recurs.* give it as --separator\.$"):
        read(content)
    assert read(content.replace("¦", " "))[0] == ("แมว", "กิน", "ปลา", "ทุก", "วัน")


def test_a_doubt_names_an_encoding_that_may_be_its_cause():
    content = "\n".join(f"猫 が {count} 匹 いる 。" for count in range(20)).encode("shift_jis")
    with pytest.raises(WordprobeError, match=r"If the file is not in gbk, state its encoding"):
        read_sentences(parse_document(content, "f", "gbk"))


def test_a_language_of_nearly_only_single_characters():
    rng = random.Random(0)
    words = [rng.choice(toy.CHARACTERS[5:]) if n % 33 else "大夫" for n in range(1, 1001)]
    assert len(read("\n".join(" ".join(words[n : n + 10]) for n in range(0, 1000, 10)))) == 100


@pytest.mark.parametrize(
    ("write", "seen"),
    [
        (lambda s: "丨 ".join(s.words), "'丨' is on nearly every word"),
        (
            lambda s: " ".join(f"{w} {'甲乙丙'[len(w) % 3]}类" for w in s.words),
            "one of a few others",
        ),
        (
            lambda s: f"{'甲乙丙'[len(s) % 3]}类\t{' '.join(s.words)}",
            "a tab splits nearly every line",
        ),
        (lambda s: "原文 " + " ".join(s.words), "starts with the like of '原文'"),
        (
            lambda s: f"2024年3月{len(s)}日 " + " ".join(s.words),
            "starts with the like of '2024年3月",
        ),
        (lambda s: "三月 五日 " + " ".join(s.words), "starts with the like of '三月"),
        (lambda s: " ".join(s.words) + " ;", "ends with the like of ';'"),
        (lambda s: "— " + " ".join(s.words), "starts with the like of '—'"),
    ],
)
def test_markup_in_the_texts_own_script(write, seen):
    with pytest.raises(WordprobeError, match=seen):
        read("\n".join(map(write, toy.sentences(40))))


def test_markup_in_one_of_several_joined_files():
    marked = toy.as_words(toy.sentences(200, seed=1)).replace(" ", " / ")
    with pytest.raises(WordprobeError, match=r"line 80\d: .*'/' makes up"):
        read(toy.as_words(toy.sentences(800)) + marked)


def test_every_way_in_doubts_and_can_be_overridden(tmp_path):
    file, clean, library = tmp_path / "f", tmp_path / "clean", SourceFinder(tmp_path)
    clean.write_text(toy.as_words(toy.sentences(60)))
    file.write_text(clean.read_text().replace(" ", " ¦ "))
    ways = [
        lambda format: wordprobe.corpus_sentences(file, format=format),
        lambda format: score_segmentation(file, file, format=format),
        lambda format: score_segmentation(clean, clean, vocabulary=file, format=format),
        lambda format: prepare_corpus(
            CorpusKeys(train=Source(path="f", format=format)), 0, library
        ),
        lambda format: prepare_task(
            "pretraining", TaskData(train=Source(path="f", format=format)), 0, library
        ),
    ]
    for way in ways:
        for format in (None, "words"):
            with pytest.raises(WordprobeError, match=r"f, line 1: .*'¦' makes up 4\d% .*unchecked"):
                way(format)
        assert way("unchecked") and way("words:unchecked")
    with pytest.raises(WordprobeError, match=r"f, line 1: .*looks like markup"):
        score_segmentation(clean, file)
