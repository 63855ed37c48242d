"""Check that what was read is text and not markup, since no list of layouts is complete.

Each sign below is a regularity that markup has and no language does. They look at what was read,
so they serve every reader. The limits lie far from what whole corpora show.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from wordprobe.corpora.letters import TSHEG, has_script, is_script, share
from wordprobe.corpora.records import Sentence

SAMPLE_SENTENCES = 500
PARTS = 8
PART_SENTENCES = 100
END_SENTENCES = 10
NEARLY_ALL = 0.9
OPENING = "“‘「『《〈（(\"'—"
CLOSING = "。，、；：？！…—～”’」』》〉）.,;:?!)\"'．﹐﹔﹗﹖།༎।॥។။،؟۔"
QUOTES = {"“": "”", "‘": "’", "「": "」", "『": "』"}
DATE = re.compile(r"\d+[年月日]")
NUMBER = r"[\d〇○零一二三四五六七八九十]{1,4}"
WHOLE_DATE = re.compile(rf"({NUMBER}年)?{NUMBER}月{NUMBER}[日号號]")
SEPARATOR_AT_END = re.compile(r"([,;]|[。！？][，；、：:])$")
JOINER = re.compile(r"(?<=[^\s\d_~^|])([_~^|])(?=[^\W\d_])")
# Thai, Lao, Tibetan, Myanmar, Khmer, the Tai scripts, Balinese, kana, Han, Yi and Javanese.
UNSPACED = re.compile(
    "[\u0e00-\u109f\u1780-\u17ff\u1950-\u1b7f\u3005-\u312f\u3400-\ua4cf\ua980-\uaadf\uf900-\ufaff"
    "\uff66-\uff9f\U00020000-\U0003ffff]"
)


class Doubt(NamedTuple):
    sentence: Sentence
    seen: str
    remedy: str = "That looks like markup. Remove it."


class _Word(NamedTuple):
    text: str
    sentence: Sentence


class _Sample:
    """Distinct sentences from all through a corpus, and what counts as a letter in them."""

    def __init__(self, sentences: Sequence[Sentence], size: int = SAMPLE_SENTENCES) -> None:
        spread = sentences[:: len(sentences) // size + 1]
        firsts = {sentence.words: sentence for sentence in reversed(spread)}
        self.sentences = [s for s in spread if firsts[s.words] is s]
        self.words = [_Word(w, s) for s in self.sentences for w in s.words]
        distinct = {word.text for word in self.words}
        alphabetic = [text for text in distinct if any(map(str.isalpha, text))]
        is_letter = is_script if share(map(has_script, alphabetic)) >= 0.05 else str.isalpha
        characters = set("".join(distinct))
        self._deleting_letters = dict.fromkeys(ord(c) for c in characters if is_letter(c))
        self.lettered = [word for word in self.words if self.has_letter(word.text)]
        text = "".join(word.text for word in self.lettered)
        self.letters = len(text) - len(self.without_letters(text))
        # Whole clauses have punctuation and numbers in them, so fewer signs hold for them.
        self.is_running_text = self.letters > 6 * len(self.lettered)

    def has_letter(self, text: str) -> bool:
        return self.without_letters(text) != text

    def without_letters(self, text: str) -> str:
        return text.translate(self._deleting_letters)


def check_markup(sentences: Sequence[Sentence]) -> Doubt | None:
    """Return the first sign that separators, tags or numbers were read as text."""
    return next(_signs_of_markup(sentences), None)


def is_running_text(sentences: Sequence[Sentence]) -> bool:
    return _Sample(sentences).is_running_text


def check_single_characters(sentences: Sequence[Sentence]) -> Doubt | None:
    """Find a space after every character. Even in Classical Chinese, 3% of words are longer."""
    words = [word for word in _Sample(sentences).words if has_script(word.text)]
    if len({word.text for word in words}) < 25 or share(len(w.text) > 1 for w in words) >= 0.005:
        return None
    seen = "the words are all one character, so the text is not segmented"
    return Doubt(words[0].sentence, seen, "Give words, or tags by their names: B, M, E and S.")


def check_spaced_script(sentences: Sequence[Sentence]) -> Doubt | None:
    """Find a language with spaces. They would be lost, and a model fed what it never saw."""
    words = [word for word in _Sample(sentences).words if any(map(str.isalpha, word.text))]
    if not words or share(UNSPACED.search(word.text) for word in words) >= 0.1:
        return None
    seen = f"the words, such as {words[0].text[:40]!r}, are in a script that is written with spaces"
    return Doubt(words[0].sentence, seen, "Those would be lost, and the scores would mean nothing.")


def check_joiners(sentences: Sequence[Sentence]) -> Doubt | None:
    """Find `_`, `~`, `^` or `|` between the parts of a word, which would give the answer away."""
    words = _Sample(sentences).words
    joined = [
        (word, found[1])
        for word in words
        if not word.text.isascii() and (found := JOINER.search(word.text))
        # A Latin letter after the mark, on a word of another script, begins a tag.
        if not (has_script(word.text) and word.text[found.end()].isascii())
    ]
    if len(joined) < max(2, 0.01 * len(words)):
        return None
    marks = " and ".join(map(repr, dict.fromkeys(mark for _, mark in joined)))
    (text, sentence), _ = joined[0]
    seen = f"{marks} joins the parts of words, as in {text[:40]!r}"
    return Doubt(sentence, seen, "Read as a letter, a joiner gives the answer away. Remove it.")


def check_single_words(sentences: Sequence[Sentence]) -> Doubt | None:
    """Find a text with a word on each line, which was read as a sentence on each."""
    alone = [sentence for sentence in sentences if len(sentence.words) == 1]
    if len(alone) < max(4, NEARLY_ALL * len(sentences)) or sum(map(len, alone)) > 4 * len(alone):
        return None
    if not alone[0].tags and len(set(alone)) >= 0.99 * len(alone):
        return None  # a list of words, which unlike a text repeats none
    seen = f"nearly every sentence is one word, such as {alone[0].text[:40]!r}"
    return Doubt(alone[0], seen, "Put a blank line after each sentence, or each on one line.")


def check_title(sentences: Sequence[Sentence]) -> Doubt | None:
    """Find a title of two words above rows of a word and its tag: no other row has that "tag"."""
    if not sentences or not sentences[0].tags:
        return None
    first = sentences[0]
    word, tag = first.words[0], first.tags[0]
    stands_apart = len(first.words) == 1 < len(sentences)
    is_latin = word.isalpha() and not has_script(word)
    is_unlike_a_row = is_latin or has_script(tag) != has_script(sentences[-1].tags[-1])
    if (stands_apart or is_unlike_a_row) and sum(s.tags.count(tag) for s in sentences) == 1:
        seen = f"no other row has the tag of '{word[:20]} {tag[:20]}'"
        return Doubt(first, seen, "That looks like a title. Remove it.")
    return None


def check_fields(sentences: Sequence[Sentence], lines: Sequence[str]) -> Doubt | None:
    """Find a tab on every line that parts a label or an id from the text."""
    with_tab = [
        sentence
        for sentence in sentences
        if "\t" in (line := lines[sentence.line - 1].strip())
        and (count := len(line.split())) == len(sentence.words)
        and (count == 2 or count > 2 * line.count("\t") + 1)
    ]
    if len(with_tab) < max(2, 0.75 * len(sentences)):
        return None
    return Doubt(with_tab[0], "a tab splits nearly every line into fields")


def _signs_of_markup(sentences: Sequence[Sentence]) -> Iterator[Doubt]:
    sample = _Sample(sentences)
    yield from _recurring_word(sample)
    yield from _recurring_mark(sample)
    if not sample.is_running_text:
        for sign in SIGNS_IN_SHORT_WORDS:
            yield from sign(sample)
    # Files get joined, and only one of them may have had markup.
    size = max(PART_SENTENCES, len(sentences) // PARTS)
    for start in range(0, len(sentences) - size + 1, size):
        part = _Sample(sentences[start : start + size], PART_SENTENCES)
        yield from _recurring_word(part)
        yield from _recurring_mark(part)
    for end in (sentences[:END_SENTENCES], sentences[-END_SENTENCES:]):  # it may be a short one
        yield from _recurring_word(_Sample(end))
        yield from _alternation(_Sample(end))


def _recurring_word(sample: _Sample) -> Iterator[Doubt]:
    """A separator between spaces: `猫 | 看 | 书`."""
    for text, count in Counter(word.text for word in sample.words).most_common(1):
        least_share, least_count = (0.4, 12) if sample.has_letter(text) else (0.3, 5)
        if count >= max(least_count, least_share * len(sample.words)):
            first = next(word for word in sample.words if word.text == text)
            part = count / len(sample.words)
            yield Doubt(first.sentence, f"{text[:40]!r} makes up {part:.0%} of the words")


def _recurring_mark(sample: _Sample) -> Iterator[Doubt]:
    """A separator or a tag's mark inside words: `猫|看|书`, `猫#NN`."""
    marks: Counter[str] = Counter()
    for text, sentence in sample.lettered:
        inner = text.rstrip(CLOSING) if text == sentence.words[-1] else text
        if attached := sample.without_letters(inner):
            marks.update(mark for mark in attached if not mark.isalnum())
    for mark, count in marks.most_common(1):
        if count >= max(5, 0.2 * sample.letters):
            text, sentence = next(word for word in sample.lettered if mark in word.text)
            yield Doubt(sentence, f"{mark!r} recurs inside the words, as in {text[:40]!r}")


def _attachments(sample: _Sample) -> Iterator[Doubt]:
    """Something on every word, whatever it is: `猫NN`, `猫1`."""
    marked = [word for word in sample.lettered if sample.without_letters(word.text).strip(CLOSING)]
    if len(marked) >= max(4, NEARLY_ALL * len(sample.lettered)):
        text, sentence = marked[0]
        yield Doubt(sentence, f"nearly every word has something attached, as in {text[:40]!r}")


def _alternation(sample: _Sample) -> Iterator[Doubt]:
    """A tag or a number beside every word: `猫 NN 看 VV`, `1 猫 2 看`, `猫 NN 1 看 VV 2`."""
    for step in (2, 3, 4):
        rows = [s for s in sample.sentences if len(s.words) >= 2 * step]
        columns = [[w for s in rows for w in s.words[start::step]] for start in range(step)]
        if len(columns[0]) < 6 or 2 * len(rows) < len(sample.sentences):
            continue
        *others, fullest = sorted(share(map(sample.has_letter, column)) for column in columns)
        if fullest > 0.5 and max(others) < 1 - NEARLY_ALL:
            shown = " ".join(rows[0].words[: 2 * step])[:60]
            yield Doubt(rows[0], f"words alternate with something else, as in {shown!r}")


def _line_starts(sample: _Sample) -> Iterator[Doubt]:
    """A number, an id or a label before every line."""
    rows = [sentence for sentence in sample.sentences if len(sentence.words) > 1]
    starts = ["" if DATE.match(s.text) else s.words[0].lstrip(OPENING) for s in rows]
    if len(rows) >= 30 and len({sentence.words[0] for sentence in rows}) == 1:
        starts = ["" if _is_speech(s) else s.words[0] for s in rows]  # even a bracket, or a dash
    if _are_marked_alike(sample, starts) or _are_one_word(rows, starts):
        first = next((s for s, start in zip(rows, starts, strict=True) if start), rows[0])
        yield Doubt(first, f"nearly every line starts with the like of {first.words[0][:40]!r}")


def _is_speech(sentence: Sentence) -> bool:
    closing = QUOTES.get(sentence.words[0])
    return closing is not None and closing in sentence.text


def _stamps(sample: _Sample) -> Iterator[Doubt]:
    """A date before every line, or a table's separator after it. On some lines, both are text."""
    for find, place in ((WHOLE_DATE.match, "starts"), (SEPARATOR_AT_END.search, "ends")):
        found = [(s, match[0]) for s in sample.sentences if (match := find(s.text))]
        if len(found) >= max(3, NEARLY_ALL * len(sample.sentences)):
            sentence, text = found[0]
            yield Doubt(sentence, f"nearly every line {place} with the like of {text!r}")


def _line_ends(sample: _Sample) -> Iterator[Doubt]:
    """A number, a tag or a label after every line."""
    rows = [sentence for sentence in sample.sentences if len(sentence.words) > 1]
    ends = [sentence.words[-1].rstrip(CLOSING) for sentence in rows]
    if _are_marked_alike(sample, ends) or _are_one_word(rows, ends):
        first = next((s for s, end in zip(rows, ends, strict=True) if end), rows[0])
        yield Doubt(first, f"nearly every line ends with the like of {first.words[-1][:40]!r}")


def _recurring_letter(sample: _Sample) -> Iterator[Doubt]:
    """A separator that Unicode counts as a letter: `猫丨 看丨`."""
    texts = {word.text for word in sample.lettered}
    for edge in (0, -1):
        for letter, count in Counter(text[edge] for text in texts).most_common(1):
            if letter != TSHEG and count >= max(15, 0.7 * len(texts)):
                text, sentence = next(w for w in sample.lettered if w.text[edge] == letter)
                yield Doubt(sentence, f"{letter!r} is on nearly every word, as in {text[:40]!r}")


def _pairs(sample: _Sample) -> Iterator[Doubt]:
    """Tags in the text's own script: words come in pairs, and few serve as the second."""
    rows = [sentence for sentence in sample.sentences if len(sentence.words) % 2 == 0]
    if len(rows) < max(12, NEARLY_ALL * len(sample.sentences)):
        return
    firsts, seconds = ({w for s in rows for w in s.words[start::2]} for start in (0, 1))
    if 3 * len(seconds) <= len(firsts) and share(word in firsts for word in seconds) < 0.5:
        shown = " ".join(rows[0].words[:4])[:60]
        yield Doubt(rows[0], f"every word is followed by one of a few others, as in {shown!r}")


SIGNS_IN_SHORT_WORDS = (
    _attachments,
    _recurring_letter,
    _alternation,
    _pairs,
    _line_starts,
    _line_ends,
    _stamps,
)


def _are_marked_alike(sample: _Sample, words: list[str]) -> bool:
    """Whether nearly all `words` hold more than letters. A few must also have the same shape."""
    if 2 * len(words) < len(sample.sentences):
        return False
    marks = [mark for word in words if (mark := sample.without_letters(word))]
    if len(marks) < max(3, NEARLY_ALL * len(words)):
        return False
    if len(marks) >= 12:
        return True
    are_names = all(m.isalpha() and len(m) > 2 for m in marks) and len(set(marks)) == len(marks)
    return not are_names and len({re.sub(r"[^\W_]+", _shape, mark) for mark in marks}) == 1


def _shape(run: re.Match[str]) -> str:
    return "a" if run[0].isalpha() else "0"


def _are_one_word(rows: list[Sentence], words: list[str]) -> bool:
    in_long_rows = [word for row, word in zip(rows, words, strict=True) if len(row.words) > 3]
    counts = Counter(filter(None, in_long_rows))
    return max(counts.values(), default=0) >= max(12, NEARLY_ALL * len(in_long_rows))
