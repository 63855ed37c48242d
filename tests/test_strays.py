"""Markup on only some lines or words is refused, or counted if text could hold as much."""

import pytest
import toy

from wordprobe import WordprobeError
from wordprobe.corpora.malformed import Notes
from wordprobe.corpora.reading import read_documents
from wordprobe.corpora.text import parse_document

SENTENCES = toy.sentences(60)
LINES = toy.as_words(SENTENCES).splitlines()


def read(lines, format=None, **options):
    notes = Notes()
    document = parse_document("\n".join(lines).encode(), "f")
    sentences = read_documents([document], format, notes, **options)
    return [" ".join(sentence.words) for sentence in sentences], +notes


def assert_refused_unless_unchecked(lines, message):
    with pytest.raises(WordprobeError, match=f"f, line {message}.*--format unchecked"):
        read(lines)
    assert read(lines, "unchecked")[0] == lines


@pytest.mark.parametrize(
    "line",
    [
        "<DOC>",
        "</p>",
        "<S ID=1>",
        '<doc id="7" title="麻雀">',
        "<DATE>2001-02-03</DATE>",
        "# sent_id = 7",
        "# text = 麻雀飞了",
        "-DOCSTART-",
        "麻雀/n 飞/v 了/u",
        "麻雀(Na) 飛(VA) 了(Di)",
    ],
)
def test_one_line_of_markup_is_enough(line):
    assert_refused_unless_unchecked([*LINES, line], "61: .* is unlike the text")


@pytest.mark.parametrize(
    ("write", "line"),
    [
        (lambda n, s: [str(n), f"00:00:{n:02},000 --> 00:00:{n:02},900", LINES[n]], 1),
        (lambda n, s: [LINES[n], " ".join(s.tags)], 2),
        (lambda n, s: [LINES[n], "EOS"], 2),
        (lambda n, s: [LINES[n]] + [f"story-{n}"] * (n % 5 == 0), 2),
        (lambda n, s: [LINES[n]] + [f"# 第{n}段"] * (n % 20 == 0), 2),
    ],
    ids=["subtitles", "tags on the next line", "end marks", "ids", "comments"],
)
def test_other_lines_between_the_sentences(write, line):
    lines = [text for n, sentence in enumerate(SENTENCES) for text in write(n, sentence)]
    assert_refused_unless_unchecked(lines, f"{line}: ")


@pytest.mark.parametrize(
    "pattern",
    [
        '<ENAMEX TYPE="GPE">%</ENAMEX>',
        "<NE>%</NE>",
        "{{place:%}}",
        "%@@",
        "##%",
        "▁%",
        "%{le5}",
        "**%**",
        "%&amp;",
        "\x1b[32m%\x1b[0m",
        "[%]LOC",
        "%[LOC]",
        "%/ns",
    ],
)
def test_markup_on_some_words(pattern):
    lines = list(LINES)
    for n, name in enumerate(["东村", "西城", "南湖", "北山", "河口", "石桥", "竹林", "梅岭"], 1):
        lines[7 * n] = f"我 去 {pattern.replace('%', name)} 看 猫 。"
    assert_refused_unless_unchecked(lines, "8: .*8 sentences hold .*东村")


@pytest.mark.parametrize("between", [" / ", " NN "])
def test_markup_on_only_the_last_lines(between):
    lines = LINES[:50] + [line.replace(" ", between) for line in LINES[50:]]
    assert_refused_unless_unchecked(lines, f"51: .*'{between.strip()}' makes up")


@pytest.mark.parametrize("quote", "\"'")
def test_lines_in_quotes(quote):
    lines = [quote + line + quote if n % 10 == 9 else line for n, line in enumerate(LINES)]
    assert_refused_unless_unchecked(lines, "10: .*6 sentences hold a symbol")


@pytest.mark.parametrize(
    ("line", "what"),
    [
        ("标签 <br> 表示 换行 。", "that may hold XML"),
        ("大米 五 元/kg 。", "that may hold a tag on a word"),
        ("Good morning !", "all in ASCII"),
    ],
)
def test_a_little_is_read_as_text_and_counted(line, what):
    note = f"sentences {what}, read as text, the first on line 61"
    assert read([*LINES, line]) == ([*LINES, line], {note: 1})


@pytest.mark.parametrize(
    "line",
    [
        "@小周 今天 #读书# 了 [哈哈]",
        '他 说 " 好 " 。',
        "若 a < b ， 则 x = { 1 } 。",
        "他/她 来 了",
        "他 读 l'été 。",
    ],
)
def test_marks_that_text_has_are_no_markup(line):
    assert read(LINES + [line] * 9) == (LINES + [line] * 9, {})


def test_symbols_may_touch_the_letters_of_unsegmented_text():
    lines = [f'他说"{sentence.text}"就走了' for sentence in SENTENCES]
    assert read(lines, needs_words=False) == (lines, {})
