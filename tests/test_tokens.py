"""The choice of tokens and the start token, from the aligner to the commands."""

import json
import shutil
from collections import defaultdict

import numpy as np
import pandas
import pytest
import torch
import toy
import transformers
from families import edit_json
from hypothesis import given
from hypothesis import strategies as st

import wordprobe
from wordprobe.corpora.records import Sentence
from wordprobe.keys import Attention
from wordprobe.measures.attention.compute import attention_statistics
from wordprobe.models.alignment import Aligner
from wordprobe.models.checkpoints import Checkpoint
from wordprobe.models.model import Model
from wordprobe.models.settings import Compute, Loading
from wordprobe.scores.saved import load_probes, segment_lines

CORPUS = toy.sentences(20)
TEXTS = [sentence.text for sentence in CORPUS]


def opened(folder, **loading):
    return Model(Checkpoint(folder, Loading(**loading)), Compute(device="cpu"))


@pytest.mark.parametrize("kind", ["xlmr", "gpt2", "wordpiece"])
def test_characters_under_a_subword_vocabulary(models, kind):
    text, encoder = "图书馆猫看学生", opened(models[kind], tokens="characters", start_token=True)
    tokenizer = transformers.AutoTokenizer.from_pretrained(models[kind])
    first = tokenizer.eos_token_id if kind == "gpt2" else tokenizer.cls_token_id
    ids, lasts = [first], []
    for character in text:
        spelled = tokenizer.tokenize(character) if kind == "gpt2" else [character]
        ids += tokenizer.convert_tokens_to_ids(spelled)
        lasts.append(len(ids) - 1)
    ids += [] if kind == "gpt2" else [tokenizer.sep_token_id]
    expected = transformers.AutoModel.from_pretrained(models[kind])(torch.tensor([ids]))[0]
    found = encoder.vectors([text], [3], torch.float32)
    torch.testing.assert_close(found, expected[:, lasts], atol=1e-4, rtol=0)
    assert encoder.aligner.adds_start_token == (kind == "gpt2")
    assert encoder.aligner.pair([7], [8])["input_ids"][:2] == [first, 7]


def test_a_character_of_several_tokens_is_read_at_its_last(models):
    tokens = opened(models["gpt2"], tokens="characters").aligner.tokens("𠀀a𠀀")
    assert (len(tokens.ids), tokens.of_character.tolist(), tokens.unknown) == (9, [3, 4, 8], 0)


def test_unknown_characters_are_counted_however_the_tokenizer_hides_them(models):
    """SentencePiece fuses a run of them into one token, and BERT's tokenizer drops U+200B."""
    for kind, tokens in (("xlmr", "own"), ("bert", "own"), ("bert", "characters")):
        found = opened(models[kind], tokens=tokens).aligner.tokenization(["猫龘龘\u200b", "书"])
        assert (found.tokens, found.unknown_percent) == (tokens, 60)
        assert "cannot read this text" in found.describe()


def test_own_tokens_keep_sentences_that_the_papers_rule_drops(models, tmp_path):
    corpus = [Sentence(("猫", "は", "ほん", "を", "看"))]
    with pytest.raises(wordprobe.WordprobeError, match="choose the tokens `own`"):
        attention_statistics(opened(models["bert"]), corpus, Attention(), 0, tmp_path)
    for kind, tokens in (("bert", "own"), ("xlmr", "characters")):
        encoder = opened(models[kind], tokens=tokens)
        assert attention_statistics(encoder, corpus, Attention(), 0, tmp_path / kind).sentences == 1


def plain_loop(folder, published, start):
    """Pairs of characters count if they are in different tokens, and the query can see the key."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModel.from_pretrained(folder, attn_implementation="eager")
    is_decoder, found = model.config.model_type == "gpt2", defaultdict(list)
    offsets, others = defaultdict(list), defaultdict(list)
    for sentence in CORPUS:
        inputs, size = tokenizer(sentence.text, return_offsets_mapping=True), len(sentence)
        ids, spans = [0] * start + inputs.input_ids, [(0, 0)] * start + inputs.offset_mapping
        token = {c: t for t, (a, b) in enumerate(spans) for c in range(a, b)}
        ordinary = [t for t, number in enumerate(ids) if number not in tokenizer.all_special_ids]
        output = model(torch.tensor([ids]), output_attentions=True)
        raw = torch.cat(output.attentions).detach().double().numpy().transpose(2, 3, 0, 1)

        def counted(pairs, token=token):
            pairs = [(q, k) for q, k in pairs if k in token and (q == k or token[q] != token[k])]
            return [(token[q], token[k]) for q, k in pairs if k <= q or not is_decoder]

        words = [range(span.start, span.end) for span in sentence.word_spans()]
        for offset in range(-5, 6):
            name = f"{'back' if offset < 0 else 'ahead'}{abs(offset)}" if offset else "same"
            pairs = counted((q, q + offset) for q in range(size))
            found[f"character_{name}"] += [raw[pair] for pair in pairs]
            for index in range(max(0, -offset), min(len(words), len(words) - offset)):
                for q in words[index]:
                    if pairs := counted((q, k) for k in words[index + offset]):
                        found[f"word_{name}"].append(np.mean([raw[pair] for pair in pairs], 0))
        if not is_decoder:
            token |= {-1: 0, size: len(ids) - 1}
        keys = {"curr": range(size), "next": range(1, size + 1), "prev": range(-1, size - 1)}
        for name, wanted in (keys | {"cls": [-1] * size, "sep": [size] * size}).items():
            if weights := [raw[pair] for pair in counted(enumerate(wanted))]:
                found[name] += [np.mean(weights, 0)] if published else weights
        on_text = raw[:, ordinary].sum(1, keepdims=True).clip(1e-30)
        weights = raw / on_text if published else raw
        long = [(i, word) for i, word in enumerate(words) if len(word) > 2 or not published]
        for name, pairs in {
            "first_last": [(word[0], word[-1]) for _, word in long],
            "last_first": [(word[-1], word[0]) for _, word in long],
            "first_next_first": [(w[0], w[-1] + 1) for i, w in long if i + 1 < len(words)],
            "last_prev_last": [(word[-1], word[0] - 1) for i, word in long if i],
        }.items():
            pairs = counted(pairs)
            found[name] += [weights[pair] for pair in pairs]
            offsets[name] += [(k - q, q * is_decoder) for q, k in pairs]
            for q, k in ((q, k) for q in ordinary for k in ordinary if (q, k) not in pairs):
                others[name, (k - q, q * is_decoder)].append(weights[q, k])
    for name, distances in offsets.items():
        for distance, place in distances:
            earlier = (others[name, (distance, q)] for q in range(place, -1, -1))
            if nearest := next(filter(None, earlier), None):
                found[f"{name}_matched"].append(np.mean(nearest, 0))
    return {name: 100 * np.mean(weights, 0) for name, weights in found.items() if weights}


@pytest.mark.parametrize("protocol", ["published", "equations"])
@pytest.mark.parametrize(("kind", "start"), [("xlmr", False), ("gpt2", False), ("gpt2", True)])
def test_subword_attention_matches_a_plain_loop(models, tmp_path, kind, start, protocol):
    encoder = opened(models[kind], start_token=start)
    result = attention_statistics(encoder, CORPUS, Attention(protocol=protocol), 0, tmp_path)
    expected = plain_loop(models[kind], protocol == "published", start)
    measured = {name for name in result.heads if result.best_head(name) and "excess" not in name}
    assert measured == expected.keys() and len(measured) > 15
    for name, percent in expected.items():
        found = [[head.value for head in layer] for layer in result.heads[name]]
        np.testing.assert_allclose(found, percent, atol=1e-3, err_msg=name)


def test_the_commands_show_the_tokens_and_segment_obeys_the_card(models, tmp_path, cli):
    file, out, folder = tmp_path / "toy.txt", tmp_path / "out", models["gpt2"]
    file.write_text(toy.as_words(toy.sentences(120)))
    common = ("--out", out, "--overwrite", "--model", folder, "--tokens", "characters")
    for command, table in (
        (("attention", file), "heads.csv"),
        (("probe", file, "--layers", "2"), "scores.csv"),
    ):
        assert "one token per character; 0.0% of characters unknown." in cli(
            *command, *common, "--no-start-token"
        )
        assert set(pandas.read_csv(out / table)["tokens"]) == {"characters"}
    cli("view", "猫 看 图书馆", "--head", "1-1", *common, "--out", tmp_path / "views")
    card = json.loads((out / "probe.json").read_text())
    assert (card["tokens"], card["start_token"]) == ("characters", False)
    segmented = []
    for start in (False, True):
        edit_json(out / "probe.json", start_token=start)
        encoder = opened(folder, tokens="characters", start_token=start)
        segmented.append(list(segment_lines(encoder, 2, load_probes(out)[2], TEXTS)))
        assert list(wordprobe.segment(TEXTS, out)) == segmented[-1]
    assert segmented[0] != segmented[1]
    with pytest.raises(wordprobe.WordprobeError, match="fit with the tokens `characters`"):
        wordprobe.segment(TEXTS, out, tokens="own")


@given(st.text("猫书看，。ab12#[] \u200b\u0301é１한𠀀", max_size=8))
def test_skipping_the_tokenizer_gives_its_own_tokens(encoders, text):
    aligner = encoders["bert"].aligner
    quick, own = aligner.text_tokens(text), aligner.own_tokens(text)
    assert (quick.ids, quick.unknown) == (own.ids, own.unknown)
    assert quick.of_character.tolist() == own.of_character.tolist()


def test_a_word_added_to_the_vocabulary_is_still_one_token(models, tmp_path):
    folder = shutil.copytree(models["bert"], tmp_path / "added")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModel.from_pretrained(folder)
    tokenizer.add_tokens(["图书馆"])
    model.resize_token_embeddings(len(tokenizer))
    tokenizer.save_pretrained(folder)
    model.save_pretrained(folder)
    assert Aligner(Checkpoint(folder)).text_tokens("看图书馆").of_character.tolist() == [0, 1, 1, 1]


@pytest.mark.parametrize("protocol", ["published", "equations"])
def test_a_decoder_that_attends_evenly_has_no_excess(models, tmp_path, protocol):
    """An early query has few keys, and so gives each much. That is no sign of words."""
    folder = shutil.copytree(models["gpt2"], tmp_path / "even")
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    for block in model.transformer.h:
        block.attn.c_attn.weight.data.zero_()
    model.save_pretrained(folder)
    even = opened(folder, tokens="characters", start_token=True)
    result = attention_statistics(even, CORPUS, Attention(protocol=protocol), 0, tmp_path / "work")
    for name in ("last_first", "last_prev_last"):
        assert result.heads[name][0][0].value > 1
        assert -0.1 < result.heads[f"{name}_excess"][0][0].value < 1e-3
