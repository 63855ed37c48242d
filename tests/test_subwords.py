"""Tokens against words, for three kinds of tokenizer, against plain loops over stock models."""

import copy
import math
import random
import re
import shutil
from collections import Counter
from contextlib import chdir
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import pandas
import pytest
import torch
import toy
import transformers
from concept_erasure import LeaceEraser
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, precision_score, recall_score
from sklearn.preprocessing import StandardScaler
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers
from transformers.convert_slow_tokenizer import bytes_to_unicode

import wordprobe
from wordprobe.corpora.records import Sentence
from wordprobe.measures.erasure import Erasure
from wordprobe.measures.erasure.compute import compute as erase
from wordprobe.models.checkpoints import Checkpoint
from wordprobe.models.model import Model
from wordprobe.scores.results import GapResult
from wordprobe.scores.words import Gold

pytestmark = pytest.mark.xdist_group("subwords")

LETTERS = "我你他看学大好猫书家"
RARE = "龘"  # three tokens, where there are bytes
PAIRS = [a + b for a in LETTERS[:5] for b in LETTERS[:6]]
AS_LETTER = bytes_to_unicode()


def sentences(count, seed):
    fixed, chance = random.Random(0), random.Random(seed)
    words = ["".join(fixed.choices(LETTERS, k=fixed.choice([1, 2, 2, 3]))) for _ in range(60)]
    words += [RARE, f"大{RARE}", "猫书", "家猫"]
    return [Sentence(tuple(chance.choices(words, k=chance.randint(4, 9)))) for _ in range(count)]


SPLITS = {"train": sentences(200, 1), "dev": sentences(60, 2), "test": sentences(80, 3)}


def byte_level():
    def letters(text):
        return "".join(AS_LETTER[byte] for byte in text.encode())

    whole = [letters(character) for character in LETTERS if character not in "猫书"]
    merges = [(letters("猫")[2], letters("书")[0])]  # the end of one, and the start of the next
    merges += [pair for w in whole for pair in ((w[0], w[1]), (w[:2], w[2]))]
    merges += [(letters(a), letters(b)) for a, b in PAIRS]
    merges = list(dict.fromkeys(merges))
    pieces = dict.fromkeys(["<s>", *AS_LETTER.values(), *map("".join, merges)])
    backend = Tokenizer(models.BPE({piece: n for n, piece in enumerate(pieces)}, merges))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    return backend


def unigram():
    pieces = ["<s>", "<unk>", *(f"<0x{byte:02X}>" for byte in range(256)), "▁", *LETTERS, *PAIRS]
    scored = [(piece, -1 - n / 1000) for n, piece in enumerate(pieces)]
    backend = Tokenizer(models.Unigram(scored, unk_id=1, byte_fallback=True))
    backend.pre_tokenizer = pre_tokenizers.Metaspace()
    return backend


def word_piece():
    pieces = [*LETTERS, RARE, *PAIRS]
    pieces = ["<s>", "<unk>", *pieces, *(f"##{piece}" for piece in pieces)]
    backend = Tokenizer(
        models.WordPiece(
            {p: n for n, p in enumerate(pieces)}, unk_token="<unk>", max_input_chars_per_word=999
        )
    )
    backend.normalizer = normalizers.BertNormalizer(handle_chinese_chars=False)
    return backend


def bytes_of(token):
    if re.fullmatch("<0x..>", token):
        return 1
    if set(token) <= set(AS_LETTER.values()) and not token.startswith("##"):
        return len(token)
    return len(token.removeprefix("##").replace("▁", "").encode())


class Plain(NamedTuple):
    folder: object
    tokenizer: object
    network: object

    def units(self, text):
        """The ids after a start token, and for each unit's end in `text`, its last token's place.

        It goes by the tokens' own bytes, and by no offset.
        """
        ids = self.tokenizer(text, add_special_tokens=False).input_ids
        ends = accumulate(map(bytes_of, self.tokenizer.convert_ids_to_tokens(ids)))
        characters = {len(text[:n].encode()): n for n in range(1, len(text) + 1)}
        return [0, *ids], {characters[e]: at for at, e in enumerate(ends, 1) if e in characters}

    @torch.no_grad()
    def run(self, ids):
        """Each token's bits, with none for the first, and each layer's vectors."""
        output = self.network(torch.tensor([ids]), output_hidden_states=True)
        chances = output.logits[0, :-1].log_softmax(1)[range(len(ids) - 1), ids[1:]]
        return [0, *(-chances / math.log(2)).tolist()], [h[0] for h in output.hidden_states]


@pytest.fixture(scope="module", params=[byte_level, unigram, word_piece])
def plain(request, tmp_path_factory):
    folder, backend = tmp_path_factory.mktemp("subwords"), request.param()
    special = {"unk_token": "<unk>"} if backend.token_to_id("<unk>") else {}
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, bos_token="<s>", **special
    )
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "initializer_range": 0.3}
    sizes |= {"num_hidden_layers": 2, "num_attention_heads": 2, "max_position_embeddings": 1200}
    config = transformers.LlamaConfig(vocab_size=len(tokenizer), **sizes)
    network = transformers.LlamaForCausalLM(config).eval()
    for part in (network, tokenizer):
        part.save_pretrained(folder)
    return Plain(folder, tokenizer, network)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("text")
    for split, part in SPLITS.items():
        (folder / split).write_text(toy.as_words(part))
    return folder


def word_ends(sentence):
    return list(accumulate(map(len, sentence.words)))


def test_the_cases_have_shared_and_split_characters():
    assert len(byte_level().encode(RARE).ids) == len(unigram().encode(RARE).ids) - 1 == 3
    assert byte_level().encode("猫书").offsets[2] == (0, 2)
    assert all(any(part in s.text for s in SPLITS["test"]) for part in (RARE, "猫书"))


def test_tokens_equal_a_plain_loop_and_need_no_weights(plain, files, tmp_path, cli):
    kinds, counts, crossing = Counter(), Counter(), Counter()
    for sentence in SPLITS["test"]:
        edges, cuts = list(plain.units(sentence.text)[1]), word_ends(sentence)
        kinds.update((at in edges, at in cuts) for at in range(1, len(sentence)))
        words, units = (set(pairwise([0, *ends])) for ends in (cuts, edges))
        counts.update(words=len(words), units=len(units), right=len(words & units))
        counts["split"] += sum(any(a < at < b for at in edges) for a, b in words)
        crossing.update(sentence.text[a:b] for a, b in units if any(a < at < b for at in cuts))
    expected = {
        "hidden_boundaries": kinds[False, True] / (kinds[False, True] + kinds[True, True]),
        "split_words": counts["split"] / counts["words"],
        "precision": counts["right"] / counts["units"],
        "recall": counts["right"] / counts["words"],
        "f1": 2 * counts["right"] / (counts["units"] + counts["words"]),
        "edge_and_boundary": kinds[True, True] / kinds.total(),
        "edge_inside_word": kinds[True, False] / kinds.total(),
        "boundary_inside_unit": kinds[False, True] / kinds.total(),
        "neither": kinds[False, False] / kinds.total(),
    }
    plain.tokenizer.save_pretrained(tmp_path / "alone")
    cli("tokens", files / "test", "--model", tmp_path / "alone", "--out", tmp_path / "out")
    (found,) = pandas.read_csv(tmp_path / "out/tokens.csv").to_dict("records")
    assert list(found)[:9] == list(expected) and min(expected.values()) > 0
    assert {name: found[name] / 100 for name in expected} == pytest.approx(expected, abs=1e-5)
    listed = pandas.read_csv(tmp_path / "out/crossing.csv").groupby("unit")["count"].sum()
    assert listed.to_dict() == crossing


def test_surprisal_equals_a_plain_loop(plain):
    given = [*SPLITS["test"][:25], Sentence(sum((s.words for s in SPLITS["dev"][:45]), ()))]
    found = wordprobe.word_surprisal([s.words for s in given], model=plain.folder, method="tokens")
    assert list(found) == ["sentence", "position", "word", "bits", "aligned"]
    found = found.drop(columns="position")
    expected = []
    for number, sentence in enumerate(given):
        (ids, places), spent = plain.units(sentence.text), 0
        bits = np.cumsum(plain.run(ids)[0])
        for word, (start, end) in zip(
            sentence.words, pairwise([0, *word_ends(sentence)]), strict=True
        ):
            is_aligned = end in places and (start in places or not start)
            expected.append(
                (number, word, bits[places[end]] - spent if end in places else np.nan, is_aligned)
            )
            spent = bits[places[end]] if end in places else spent
        assert found.query("sentence == @number").bits.sum() == pytest.approx(bits[-1], rel=1e-5)
    expected = pandas.DataFrame(expected, columns=list(found))
    pandas.testing.assert_frame_equal(found, expected, atol=1e-3, check_dtype=False)
    assert found.bits.isna().any() and found.aligned.any()
    spaced = wordprobe.word_surprisal(
        ["", " ".join(given[0].words)], model=plain.folder, method="tokens"
    )
    np.testing.assert_allclose(
        spaced.query("sentence == 1").bits, found.query("sentence == 0").bits, atol=1e-3
    )


@pytest.mark.parametrize("plain", [word_piece], indirect=True)
def test_surprisal_is_never_that_of_other_text(plain, models):
    assert wordprobe.word_surprisal(["好 甲"], model=plain.folder).bits.isna().tolist() == [
        False,
        True,
    ]
    clean, marked = (
        wordprobe.word_surprisal(lines, model=plain.folder).set_index("word")
        for lines in (["猫 书"], ["\u200b", "\u200b 猫 \u200b 书\u200b"])
    )
    assert marked.bits["\u200b"].isna().all() and marked.aligned.sum() == 2
    assert marked.bits.dropna().tolist() == pytest.approx(clean.bits.tolist())
    with pytest.raises(wordprobe.WordprobeError, match="Split it"):
        wordprobe.word_surprisal(["猫 " * 999], model=models["gpt2"])
    with pytest.raises(wordprobe.WordprobeError, match="Choose a decoder"):
        wordprobe.word_surprisal([["猫"]], model=models["bert"], method="prefix")


def test_a_decoders_erasure_equals_a_plain_loop(plain, tmp_path):
    model = Model(Checkpoint(plain.folder))
    result = toy.measured(erase, Erasure(layers=[1]), model, tmp_path, **SPLITS)
    vectors, tags = [], []
    for sentence in SPLITS["train"]:
        ids, places = plain.units(sentence.text)
        vectors.append(plain.run(ids)[1][1][list(places.values())])
        tags += [Gold([sentence]).tags[end - 1] for end in places]
    eraser = LeaceEraser.fit(torch.cat(vectors).double(), torch.eye(4)[tags])
    intact, erased, units = 0, 0, 0
    for sentence in SPLITS["test"]:
        ids, places = plain.units(sentence.text)
        rows = list(places.values())

        def edit(_layer, inputs, rows=rows):
            states = inputs[0].clone()
            states[0, rows] = eraser(states[0, rows].double()).float()
            return (states, *inputs[1:])

        intact += sum(plain.run(ids)[0][rows[0] + 1 :])
        with plain.network.model.layers[1].register_forward_pre_hook(edit):
            erased += sum(plain.run(ids)[0][rows[0] + 1 :])
        units += len(rows) - 1
    assert (result.masked, result.intact.value) == (units, pytest.approx(intact / units, abs=1e-4))
    assert result.layers[1].tags.value == pytest.approx((erased - intact) / units, abs=1e-4)
    assert abs(erased - intact) / units > 1e-3 and result.layers[1].control.value


def test_the_gap_probe_by_kind_and_its_saved_probe(plain, files, tmp_path):
    out, options = tmp_path / "out", {"model": plain.folder, "dtype": "float32", "layers": [1]}
    scores = wordprobe.train_probes(
        files / "train", files / "test", out, dev=files / "dev", readout="gap", **options
    )
    result = GapResult.load(out / "gaps.json")

    def gaps(split):
        """For each gap: whether it is an edge, whether it is cut, and its vectors."""
        rows, sides = [], 2 + result.look_ahead
        vectors = wordprobe.encode([s.text for s in SPLITS[split]], model=plain.folder, layers=[1])
        for sentence, (layer,) in zip(SPLITS[split], vectors, strict=True):
            ids, places = plain.units(sentence.text)
            at_ends = plain.run(ids)[1][1][list(places.values())]
            np.testing.assert_allclose(layer[[end - 1 for end in places]], at_ends, atol=1e-4)
            for at in range(1, len(sentence)):
                read = np.minimum(at - 1 + np.arange(sides), len(sentence) - 1)
                rows.append((at in places, at in word_ends(sentence), layer[read].ravel()))
        return map(np.array, zip(*rows, strict=True))

    (edges, cuts, x), (test_edges, test_cuts, y) = gaps("train"), gaps("test")
    alone, scaler = result.full.layers[1].alone, StandardScaler().fit(x[edges])
    probe = LogisticRegression(C=alone.c, tol=1e-8).fit(scaler.transform(x[edges]), cuts[edges])
    chances = probe.predict_proba(scaler.transform(y[test_edges]))[:, 1]
    found = result.of_kind("edges", alone.kinds["edges"])
    assert found["bits"][0] == pytest.approx(
        log_loss(test_cuts[test_edges], chances) / math.log(2), abs=1e-3
    )

    texts = [sentence.text for sentence in SPLITS["test"]]
    tagged = wordprobe.tag_characters(texts, out).query("position > 0")
    said, chances = tagged.tag.isin(["B", "S"]).to_numpy(), (tagged.B + tagged.S).to_numpy()
    for kind, chosen in (("edges", test_edges), ("insides", ~test_edges)):
        found = {name: rows[0] for name, rows in result.of_kind(kind, alone.kinds[kind]).items()}
        assert found["bits"] == pytest.approx(
            log_loss(test_cuts[chosen], chances[chosen]) / math.log(2), abs=1e-3
        )
        for prefix, label in (("", True), ("join_", False)):
            for name, score in (("precision", precision_score), ("recall", recall_score)):
                share = score(
                    test_cuts[chosen], said[chosen], pos_label=label, zero_division=np.nan
                )
                assert found[prefix + name] == pytest.approx(100 * share, abs=0.5, nan_ok=True)

    lines = list(wordprobe.segment(texts, out))
    (tmp_path / "guess").write_text("\n".join(lines))
    f1 = wordprobe.score_segmentation(files / "test", tmp_path / "guess")["f1"]
    assert f1 == pytest.approx(scores["f1"][0], abs=1e-3)
    errors = wordprobe.probe_errors(out, include_correct=True)
    assert sorted(map(" ".join, errors["predicted"])) == sorted(lines)


def test_ambiguous_gaps_equal_a_plain_loop(plain, files, tmp_path):
    def pairs(split):
        for s in SPLITS[split]:
            yield from ((s.text[at - 1 : at + 1], at in word_ends(s)) for at in range(1, len(s)))

    met, right = Counter(pairs("train")), []
    for pair, is_cut in pairs("test"):
        cut, joined = met[pair, True], met[pair, False]
        if cut + joined >= 5 and 0.2 <= cut / (cut + joined) <= 0.8:
            right.append(is_cut == (cut > joined))
    cells = wordprobe.run_measure(
        *("gaps", files / "train", tmp_path),
        **{"dev": files / "dev", "test": files / "test", "model": plain.folder},
        settings={"c_choices": [], "curve": {"sizes": [], "ngram_sizes": []}},
    )
    found = dict(
        zip(cells.index.str.removeprefix("ambiguous/base/own/"), cells["value"], strict=True)
    )
    assert found["lookup/gaps"] == len(right) > 100
    assert found["lookup/accuracy"] == pytest.approx(100 * np.mean(right), abs=1e-3)
    assert found["1/above_lookup"] == pytest.approx(
        found["1/accuracy"] - 100 * np.mean(right), abs=1e-3
    )


@pytest.mark.parametrize("plain", [byte_level], indirect=True)
@pytest.mark.slow
def test_a_study_of_a_decoder_answers_every_question(plain, tmp_path):
    changes = {"tasks": ["pos"], "skip": ["knockout"], "steering": {}, "attention.characters": 300}
    changes |= {"erasure": {"toy": {"layers": [1]}}, "corpus.toy.characters": {"train": 4000}}
    root = toy.make_project(tmp_path, shutil.copytree(plain.folder, tmp_path / "mine"), **changes)
    tagged = (
        Sentence(s.words, tuple("nva"[len(w) - 1] for w in s.words)) for s in sentences(900, 4)
    )
    (root / "toy.txt").write_text(toy.as_tagged(tagged))
    toy.run_here(root)
    answers = re.findall('<p class="answer">(.*?)</p>', (root / "metrics/report.html").read_text())
    (blank,) = (answer for answer in answers if "not measured" in answer.lower())
    assert len(answers) == 7 and "0 of the 30 frames" in blank  # this text has too few short words
    assert not any(answer.startswith(("Yes", "In part")) for answer in answers)  # it is random
    cells = toy.cells(root)
    for cell in ("tokens/base/toy/f1", "erasure/base/toy/1/tags", "insides/base/toy/2/recall"):
        assert cells[cell]["low"]
    assert (root / "metrics/figures/repair_base-toy.svg").exists()
    with chdir(root):
        assert wordprobe.verify("insides/base/toy/2/bits_saved", recompute=True)
        errors = wordprobe.probe_errors(
            "models/probes/base/toy.gaps", layer=2, include_correct=True
        )
        segmented = wordprobe.segment(errors["text"], "models/probes/base/toy.gaps", layer=2)
        assert (
            np.mean([a.split() == b for a, b in zip(segmented, errors["predicted"], strict=True)])
            > 0.97
        )


@pytest.mark.parametrize("plain", [word_piece], indirect=True)
@pytest.mark.slow
def test_embeddings_alone_earn_no_verdict(plain, tmp_path):
    """Wide random vectors tell which token stands at a gap, and so beat the floor."""
    config = copy.deepcopy(plain.network.config)
    config.update({"hidden_size": 128, "head_dim": 64, "initializer_range": 0.02})
    torch.manual_seed(0)
    for part in (transformers.LlamaForCausalLM(config), plain.tokenizer):
        part.save_pretrained(tmp_path / "wide")
    skipped = ["attention", "floors", "steering", "knockout"]
    changes = {"tasks": [], "skip": skipped, "gaps.curve": {"sizes": [], "ngram_sizes": []}}
    changes |= {"corpus.toy.characters": {"train": 1500}, "gaps.c_choices": [0.003, 0.03]}
    root = toy.make_project(tmp_path / "study", tmp_path / "wide", **changes)
    # A word ends with each token of two characters, which n-grams can only guess at.
    chance, lines = random.Random(0), []
    for text in ("".join(chance.choices(LETTERS[:7], k=14)) for _ in range(900)):
        units = pairwise([0, *plain.units(text)[1]])
        lines.append("".join(text[a:b] + " " * (b - a == 2) for a, b in units))
    (root / "toy.txt").write_text("\n".join(lines))

    def answers():
        toy.run_here(root)
        return re.findall('<p class="answer">(.*?)</p>', (root / "metrics/report.html").read_text())

    assert [answer[:10] for answer in answers()[1:4:2]] == ["Not shown."] * 2
    assert float(toy.cells(root)["gapbest/base/toy/bits_beyond_ngrams"]["low"]) > 0.001
    toy.edit_params(root, {"features.layers": [1, 2]})
    assert all(answer.startswith("No verdict: layer 0 was not") for answer in answers()[1:4:2])
