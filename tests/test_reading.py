"""Corpora as users really save them."""

import gzip
from contextlib import suppress

import pytest
import toy
from hypothesis import given
from hypothesis import strategies as st

import wordprobe
from wordprobe import WordprobeError, corpus_stats
from wordprobe.corpora import text
from wordprobe.corpora.reading import FORMATS, detect_format, read_sentences
from wordprobe.corpora.records import Span
from wordprobe.corpora.text import parse_document
from wordprobe.scores.examples import BY_LANGUAGE

CLEAN = "我們 今天 去 圖書館 看 書 。\n他 的 貓 很 安靜 。\n大家 都 喜歡 這 座 城市 。\n" * 3
WORDS = [tuple(line.split()) for line in CLEAN.splitlines()]


def read(content, format=None, encoding=None):
    data = content if isinstance(content, bytes) else content.encode()
    return read_sentences(parse_document(data, "f.txt", encoding), format)


def words(content, format=None):
    return [sentence.words for sentence in read(content, format)]


VARIANTS = {
    "bom": CLEAN.encode("utf-8-sig"),
    "joined files": 3 * CLEAN[: len(CLEAN) // 3].encode("utf-8-sig"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "utf-16": CLEAN.encode("utf-16"),
    "gbk": CLEAN.encode("gbk"),
    "big5": CLEAN.encode("big5"),
    "tabs": CLEAN.replace(" ", "\t"),
    "ideographic space": CLEAN.replace(" ", "\u3000"),
    "no-break space": CLEAN.replace(" ", "\xa0"),
    "doubled space": CLEAN.replace(" ", "  "),
    "blank lines": "\n" + CLEAN.replace("\n", "\n \n"),
    "no final newline": CLEAN.rstrip(),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_saved_file_reads_as_the_clean_one(name):
    assert words(VARIANTS[name]) == WORDS


@pytest.mark.parametrize("encoding", ["shift_jis", "euc_jp"])
def test_japanese_encodings(encoding):
    lines = ["私 は 図書館 で 本 を 読み ます 。", "猫 が 窓 の そば で 寝 て いる 。"]
    lines += [
        "今日 は 雨 が 降っ た の で 、 バス で 会社 に 行き まし た 。",
        "これ は 大きい ケーキ です 。",
    ]
    assert words("\n".join(lines).encode(encoding)) == [tuple(line.split()) for line in lines]


def test_stats_say_what_was_used(tmp_path):
    (tmp_path / "f").write_bytes(CLEAN.encode("cp950"))
    assert corpus_stats(tmp_path / "f", encoding="cp950") == {
        **{"sentences": 9, "words": 60, "characters": 84, "word_types": 18},
        **{"longest_sentence": 11, "format": "words", "encoding": "cp950"},
        "first_sentences": CLEAN.splitlines()[:3],
    }


def test_peoples_daily_ids_brackets_and_separators():
    (sentence,) = read("19980101-01-001-001/m [长江/ns 大学/n]nt 1/2/m [/w 好/a ]/w [SEP]/x")
    assert sentence.words == ("长江", "大学", "1/2", "[", "好", "]", "[SEP]")
    assert sentence.tags == ("ns", "n", "m", "w", "a", "w", "x")
    assert sentence.phrases == (Span(0, 4, "nt"),)
    assert words("a_b_NN 猫_NN") == [("a_b", "猫")]


@pytest.mark.parametrize(
    "content",
    [
        "# B\n猫 E\n看 S\n\n图 B\n书 M\n馆 E\n",
        "#\tb\n猫\te\n看\ts\n\n\n图\tb\n书\ti\n馆\te",
        "-DOCSTART- -X- O\n\n# a note\n# x B\n猫 x I\n看 x B\n\n图 x B\n书 x I\n馆 x I\n",
        "# B-n 1\n猫 E-n 2\n  S-w 3\n看 S-v 4\n\n图 B-n 1\n书 M-N 2\n馆 E-n 3\n",
    ],
)
def test_tag_files(content):
    assert words(content) == [("#猫", "看"), ("图书馆",)]


def test_entity_tags_give_phrases_and_are_no_segmentation(tmp_path):
    content = "去 O\n北 b-loc\n京 I-LOC\n长 B-LOC\n"
    assert read(content)[0].phrases == (Span(1, 3, "LOC"), Span(3, 4, "LOC"))
    (tmp_path / "f").write_text(content)
    with pytest.raises(WordprobeError, match="entities, not words"):
        corpus_stats(tmp_path / "f")


def conllu_row(number, form, tag="X"):
    return "\t".join([str(number), form, "_", tag, *"______"]) + "\n"


def test_conllu_ranges_and_empty_nodes_are_not_words():
    rows = [("1-2", "看书"), (1, "看", "VERB"), (2, "书", "NOUN"), ("2.1", "吧"), (3, "#")]
    (sentence,) = read("# text = 看书#\n" + "".join(conllu_row(*row) for row in rows))
    assert (sentence.words, sentence.tags) == (("看", "书", "#"), ("VERB", "NOUN", "X"))


def test_conllu_ids_show_where_a_sentence_ends():
    sentence = conllu_row(1, "猫") + conllu_row(2, "看")
    content = "\n".join([sentence, conllu_row(3, "书"), sentence, sentence])
    assert words(content) == [("猫", "看", "书"), ("猫", "看"), ("猫", "看")]
    with pytest.raises(WordprobeError, match="line 3: expected CoNLL-U's ten columns"):
        read(sentence + conllu_row("#N/A", "书"))


def test_penn_trees_by_hand():
    (sentence,) = read(
        "<S ID=1>\n( (IP (NP-SBJ (-NONE- *pro*)) (NP-PN (NR-SHORT 北京) (NN 大学))\n"
        "(VP (VV 有) (NP=1 (NN 猫)) (AS 了)) (PU 。)) )\n</S>"
    )
    assert sentence.words == ("北京", "大学", "有", "猫", "了", "。")
    assert sentence.tags == ("NR", "NN", "VV", "NN", "AS", "PU")
    assert sentence.phrases == (
        (0, 4, "NP"),
        (4, 5, "VP"),
        (5, 6, "NP"),
        (6, 7, "VP"),
        (7, 8, "IP"),
    )


def test_sinica_trees_by_hand():
    (sentence,) = read(
        "#1:1.[7] S(agent:NP(property:A:大|Head:Nab:貓)|time:Dd:也|Head:VC2:看)#。(PERIODCATEGORY)"
    )
    assert sentence.words == ("大", "貓", "也", "看", "。")
    assert sentence.phrases == ((0, 2, "NP"), (2, 4, "S"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "f is empty"),
        (b" \n\n", "f is empty"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\xff\xff\x81", "binary"),
        (b"a b\nc\0d e", "line 2: this is binary"),
        (b"\x1f\x8bnot gzip", "damaged gzip"),
        ("我们去看书\n今天的天气实在很好\n", "line 2: the text is not segmented"),
        ("看 S\n书 E\n", "line 2: E cannot follow S"),
        ("图 B\n看 S\n", "line 2: S cannot follow B"),
        ("看 S\n图 B\n", "line 2: a sentence cannot end with B"),
        ("北 B-LOC\n京 E-PER\n", "line 2: E-PER cannot follow B-LOC"),
        ("看 S\n看 S\n书\n看 S\n", "line 3: expected a character and a tag"),
        ("我/r 看/v 书/n\n我/r 看\n", "line 2: '看' has no tag"),
        ("(IP (NN 猫))\n(IP (NN 书)\n", "line 2: this tree is never closed"),
        ("(IP (NN 猫))\n" + "(X " * 1001, "line 2: a tree deeper than 1,000"),
        (conllu_row(1, "猫") + "2\t书\n", "line 2: expected CoNLL-U's ten columns"),
        (conllu_row(1, "猫") + conllu_row(1, "书"), "line 2: a new sentence needs a blank line"),
        ("猫 / 看 / 书\n我 / 看 / 猫\n我 看 / 书\n", "line 3: expected ' / ' between"),
        ("小猫 NN\n看 VV\n大树\n", "line 3: expected a word and its tag"),
        ('{"one": "猫 看 书", "other": "狗 看 书"}', "line 1: cannot tell which column"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) and value.isascii() else "",
)
def test_bad_files_are_named(tmp_path, content, message):
    (tmp_path / "f").write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(WordprobeError, match=message):
        corpus_stats(tmp_path / "f")


def test_a_wrong_stated_encoding_names_the_line():
    with pytest.raises(WordprobeError, match="line 2: this is not utf-8"):
        read("a b\n猫 书".encode("gbk"), encoding="utf-8")


def test_limits(monkeypatch):
    monkeypatch.setattr(text, "MAX_FILE_BYTES", 1000)
    monkeypatch.setattr(text, "MAX_LINE_CHARACTERS", 100)
    with pytest.raises(WordprobeError, match="over 1,000 bytes"):
        read(gzip.compress(b"a b\n" * 1000))
    with pytest.raises(WordprobeError, match="line 2: over 100 characters"):
        read("a b\n" + "a " * 51)


def as_columns(corpus):
    def tags(word):
        return "S" if len(word) == 1 else "B" + "M" * (len(word) - 2) + "E"

    rows = ([f"{c} {t}\n" for w in s for c, t in zip(w, tags(w), strict=True)] for s in corpus)
    return "\n".join(map("".join, rows))


WRITERS = {
    "words": lambda corpus: "\n".join(map(" ".join, corpus)),
    "tagged": lambda corpus: "\n".join(" ".join(f"{w}/n" for w in s) for s in corpus),
    "columns": as_columns,
    "slashed": lambda corpus: "\n".join(map(" / ".join, corpus)),
    "vertical": lambda corpus: "\n".join("".join(f"{w}\tNN\n" for w in s) for s in corpus),
    "conllu": lambda corpus: "\n".join(
        "".join(conllu_row(*row) for row in enumerate(s, 1)) for s in corpus
    ),
    "penn": lambda corpus: "\n".join(f"(IP {' '.join(f'(NN {w})' for w in s)})" for s in corpus),
    "sinica": lambda corpus: "\n".join(
        f"#1:1.[1] S({'|'.join(f'Head:N:{w}' for w in s)})#" for s in corpus
    ),
}
WORD = st.text("猫书看，。1#/_\u200b\u0301😀𠀀", min_size=1, max_size=4)


@pytest.mark.parametrize("format", WRITERS)
@given(st.lists(st.lists(WORD, min_size=1, max_size=5).map(tuple), min_size=1, max_size=4))
def test_each_reader_round_trips(format, corpus):
    assert words(WRITERS[format](corpus), f"{format}:unchecked") == corpus


@pytest.mark.parametrize("format", WRITERS)
def test_each_format_is_detected(format):
    content = WRITERS[format]([sentence.words for sentence in toy.sentences(5)])
    assert detect_format(parse_document(content.encode(), "f")) == format


FRAGMENTS = [*"()|:#[]/_ \t\n猫1", "B", "E", "S-x", "O", "#1:1.[1] ", "(NN ", "\t_" * 9]


@pytest.mark.parametrize("format", [None, *FORMATS])
@given(st.binary(max_size=60) | st.lists(st.sampled_from(FRAGMENTS), max_size=25).map("".join))
def test_any_bytes_give_sentences_or_our_error(format, content):
    with suppress(WordprobeError):
        assert all(sentence.words and all(sentence.words) for sentence in read(content, format))


def test_thai_in_tis_620_is_read_as_thai(tmp_path):
    lines = [*BY_LANGUAGE["Thai"], "เด็ก กิน ข้าว กับ ปลา", "แม่ ไป ทำงาน ตอน เช้า"]
    (tmp_path / "thai").write_bytes("\n".join(lines).encode("tis-620"))
    assert wordprobe.corpus_sentences(tmp_path / "thai") == [line.split() for line in lines]
