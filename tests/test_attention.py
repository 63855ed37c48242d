"""Attention statistics against plain loops over stock transformers, and against planted heads."""

from collections import Counter, defaultdict

import numpy as np
import pytest
import torch
import toy
import transformers

from wordprobe import WordprobeError
from wordprobe.corpora.records import Sentence
from wordprobe.keys import Attention
from wordprobe.measures.attention import compute as statistics
from wordprobe.measures.attention.compute import attention_statistics
from wordprobe.scores.patterns import BOUNDARY_PATTERNS, PATTERNS, offset_name
from wordprobe.tuning.controls import best_heads, random_heads

CORPUS = toy.sentences(30)


def measure(encoder, work, protocol="published", corpus=CORPUS):
    return attention_statistics(encoder, corpus, Attention(protocol=protocol), 0, work)


def values(result, name):
    return np.array([[head.value for head in layer] for layer in result.heads[name]])


def plain_loops(folder, published):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModel.from_pretrained(folder, attn_implementation="eager")
    found, offsets, others = defaultdict(list), defaultdict(Counter), defaultdict(list)
    for sentence in CORPUS:
        output = model(**tokenizer(sentence.text, return_tensors="pt"), output_attentions=True)
        raw = torch.cat(output.attentions).detach().double().numpy().transpose(2, 3, 0, 1)
        size = len(sentence)
        characters = range(1, size + 1)
        for name in ("curr", "next", "prev", "cls", "sep"):
            keys = [
                {"curr": q, "next": q + 1, "prev": q - 1, "cls": 0, "sep": size + 1}[name]
                for q in characters
            ]
            seen = [raw[q, k] for q, k in zip(characters, keys, strict=True)]
            found[name] += [np.mean(seen, 0)] if published else seen
        weights = raw / raw[:, 1:-1].sum(1, keepdims=True) if published else raw
        words = [(span.start + 1, span.end) for span in sentence.word_spans()]
        pairs = defaultdict(list)
        for index, (first, last) in enumerate(words):
            for offset in range(-5, 6):
                for q in range(first, last + 1):
                    if 0 <= index + offset < len(words):
                        start, end = words[index + offset]
                        found[offset_name("word", offset)].append(raw[q, start : end + 1].mean(0))
                    if q + offset in characters:
                        found[offset_name("character", offset)].append(raw[q, q + offset])
            if published and last - first < 2:
                continue
            pairs["first_last"].append((first, last))
            pairs["last_first"].append((last, first))
            if index + 1 < len(words):
                pairs["first_next_first"].append((first, words[index + 1][0]))
            if index:
                pairs["last_prev_last"].append((last, words[index - 1][1]))
        for name in BOUNDARY_PATTERNS:
            found[name] += [weights[pair] for pair in pairs[name]]
            offsets[name].update(k - q for q, k in pairs[name])
            for q in characters:
                for k in characters:
                    if (q, k) not in pairs[name]:
                        others[name, k - q].append(weights[q, k])
    for name, counts in offsets.items():
        found[f"{name}_matched"] = [np.mean(others[name, d], 0) for d in counts.elements()]
    return {name: 100 * np.mean(seen, 0) for name, seen in found.items()}


@pytest.mark.parametrize("protocol", ["published", "equations"])
def test_every_statistic_matches_a_plain_loop(models, encoders, tmp_path, monkeypatch, protocol):
    monkeypatch.setattr("wordprobe.corpora.records.SHARD_CHARACTERS", 150)
    result = measure(encoders["bert"], tmp_path, protocol)
    expected = plain_loops(models["bert"], protocol == "published")
    assert len(expected) == 35
    for name, seen in expected.items():
        np.testing.assert_allclose(values(result, name), seen, atol=1e-3, err_msg=name)
    layer, head = np.unravel_index(expected["next"].argmax(), (3, 4))
    assert result.best_head("next") == (layer + 1, head + 1)


def test_the_published_filter_and_the_uniform_baseline(encoders, tmp_path):
    corpus = [
        Sentence(words) for words in [("猫", "书"), ("看", "12"), ("猫",) * 101, ("看", "图书馆")]
    ]
    result = measure(encoders["bert"], tmp_path, corpus=corpus)
    assert (result.sentences, sorted(result.notes.values())) == (1, [1, 2])
    assert result.uniform["curr"].value == pytest.approx(100 / 6)
    assert result.uniform["first_last"].value == pytest.approx(100 / 4)
    assert result.best_head("first_next_first") is None
    with pytest.raises(WordprobeError, match="none is left"):
        measure(encoders["bert"], tmp_path, corpus=corpus[:3])


def test_a_decoders_missing_patterns_are_empty(encoders, tmp_path):
    result = measure(encoders["gpt2"], tmp_path, corpus=[*CORPUS, Sentence(("看", "猫书猫"))])
    empty = {name for name in PATTERNS if result.best_head(name) is None}
    assert empty == {"next", "cls", "sep", "first_last", "first_next_first"}
    assert result.coverage["curr"] == 100 and 0 < result.coverage["prev"] < 100


def test_pairs_inside_one_token_are_not_counted(encoders, tmp_path):
    result = measure(encoders["xlmr"], tmp_path, corpus=[Sentence(("图书馆", "猫看书"))])
    assert result.coverage["first_last"] == 50
    assert result.coverage["next"] == pytest.approx(100 * 4 / 6)


def test_a_word_head_beats_its_matched_baseline_and_a_positional_one_does_not(
    encoders, tmp_path, monkeypatch
):
    encoder, corpus = encoders["bert"], toy.sentences(300)
    by_ids = {tuple(encoder.aligner.tokens(s.text).ids): s for s in corpus}

    def planted(pieces):
        for index, piece in enumerate(pieces):
            size = len(piece.ids)
            weights = torch.ones(3, 4, size, size)
            for span in by_ids[tuple(piece.ids[1:-1])].word_spans():
                weights[1, 2, span.start + 1, span.end] = 100
            weights[0, 0, range(size - 2), range(2, size)] = 1000
            yield index, weights / weights.sum(-1, keepdim=True)

    monkeypatch.setattr(encoder, "attention", planted)
    result = measure(encoder, tmp_path, corpus=corpus)
    assert result.at("first_last", (1, 1)).value > 70
    assert result.at("first_last_excess", (1, 1)).sign == 0
    assert result.at("first_last_excess", (2, 3)).low > 70
    assert best_heads(result, 1) == [(2, 3)]
    drawn = {head for seed in range(20) for head in random_heads(result, [(2, 3)], seed)}
    assert drawn == {(2, 1), (2, 2), (2, 4)}


def test_groups_of_sentences_give_the_same_values_and_intervals(encoders, tmp_path, monkeypatch):
    monkeypatch.setattr("wordprobe.corpora.records.SHARD_CHARACTERS", 2000)
    corpus = toy.sentences(1200)
    single = measure(encoders["bert"], tmp_path / "single", corpus=corpus)
    monkeypatch.setattr(statistics, "MOST_DRAWN", 250)
    monkeypatch.setitem(statistics.WEIGHTS_AT_ONCE, "cpu", 50_000)
    grouped = measure(encoders["bert"], tmp_path / "grouped", corpus=corpus)
    assert grouped.coverage == single.coverage
    for name in ("next", "first_last", "first_last_excess", "word_back1"):
        np.testing.assert_allclose(values(grouped, name), values(single, name), atol=1e-3)
        widths = [[h.high - h.low for row in r.heads[name] for h in row] for r in (grouped, single)]
        assert np.mean(np.divide(*widths)) == pytest.approx(1, abs=0.1)
    sizes = [sum(f.stat().st_size for f in (tmp_path / n).iterdir()) for n in ("grouped", "single")]
    assert sizes[0] < sizes[1] / 4
