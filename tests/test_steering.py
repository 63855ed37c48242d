"""Steering, against stock transformers a sentence at a time, and against a real push."""

import math
from collections import defaultdict

import families
import frozen
import numpy as np
import pytest
import torch
import toy
import transformers

from wordprobe.corpora.records import chance
from wordprobe.measures.steering import Steering
from wordprobe.measures.steering.compute import compute
from wordprobe.models.checkpoints import Checkpoint
from wordprobe.models.model import Model
from wordprobe.models.settings import Compute

TRAIN, TEST = list(frozen.noisy(40)), list(frozen.noisy(12, 1))


def plain_inputs(tokenizer, sentence, is_decoder):
    """Each input's ids, with its sites: (text, ends a word, place, [(place read, target)])."""
    text, ends = sentence.text, {word.end for word in sentence.word_spans()}
    found = tokenizer(text, return_offsets_mapping=True, return_special_tokens_mask=True)
    ids, units = [tokenizer.bos_token_id] * is_decoder + found["input_ids"], []
    for place, (start, end) in enumerate(found["offset_mapping"], is_decoder):
        if found["special_tokens_mask"][place - is_decoder]:
            continue
        if units and start < units[-1][1]:
            units[-1][1] = max(end, units[-1][1])
            units[-1][2].append(place)
        else:
            units.append([start, end, [place]])
    for turn in range(1 if is_decoder else 5):
        first, given, sites = (int(5 * chance("steer", 0, text)) + turn) % 5, list(ids), []
        for index in range(len(units)) if is_decoder else range(first, len(units), 5):
            (start, end, before), (_, stop, places) = units[index - 1], units[index]
            for place in () if is_decoder else places:
                given[place] = tokenizer.mask_token_id
            if index and "。" not in text[start:stop]:
                reads = [(place - is_decoder, ids[place]) for place in places]
                sites.append((text[start:end], end in ends, before[-1], reads))
        if sites:
            yield torch.tensor([given]), sites


@pytest.mark.parametrize("family", ["bert", "xlm-roberta", "gpt2"])
def test_the_effect_is_that_of_a_real_push(family, models, tmp_path):
    is_decoder = family == "gpt2"
    auto = transformers.AutoModelForCausalLM if is_decoder else transformers.AutoModelForMaskedLM
    source = models[{"xlm-roberta": "xlmr"}.get(family, family)]
    tokenizer, config = (
        transformers.AutoTokenizer.from_pretrained(source),
        transformers.AutoConfig.from_pretrained(source),
    )
    torch.manual_seed(0)
    network = auto.from_config(config).eval()
    network.save_pretrained(tmp_path), tokenizer.save_pretrained(tmp_path)
    model = Model(Checkpoint(tmp_path), Compute(device="cpu", batch_tokens=150))
    scores = toy.measured(compute, Steering(), model, tmp_path, train=TRAIN, test=TEST)
    network.double().requires_grad_(False)
    layer = (network.transformer.h if is_decoder else network.base_model.encoder.layer)[1]

    groups = defaultdict(list)
    for ids, sites in (found for s in TRAIN for found in plain_inputs(tokenizer, s, is_decoder)):
        states = network(ids, output_hidden_states=True).hidden_states[1][0].numpy()
        for text, ends_word, place, _ in sites:
            groups[text].append(np.append(states[place], ends_word))
    centred = np.vstack([rows - np.mean(rows, 0) for rows in groups.values()])
    vectors, ends = centred[:, :-1], centred[:, -1]
    direction = torch.tensor(ends @ vectors / (ends @ ends))
    assert scores.facts["weight"] == pytest.approx(ends @ ends)

    def bits(ids, sites, place, share):
        def push(_layer, inputs):
            states = inputs[0].clone()
            states[0, place] += share * direction
            return (states, *inputs[1:])

        with layer.register_forward_pre_hook(push):
            log_p = network(ids).logits[0].log_softmax(1)
        return -sum(log_p[read] for *_, reads in sites for read in reads).item() / math.log(2)

    rises = defaultdict(list)
    for ids, sites in (found for s in TEST for found in plain_inputs(tokenizer, s, is_decoder)):
        for _, ends_word, place, _ in sites:
            rises[ends_word].append(
                (bits(ids, sites, place, 0.01) - bits(ids, sites, place, -0.01)) / 0.02
            )
    pushed, found = np.mean(rises[False]) - np.mean(rises[True]), scores.estimate(1, "effect")
    assert found.value == pytest.approx(pushed, abs=2e-6, rel=1e-3) and abs(pushed) > 5e-5
    assert found.low < found.value < found.high
    assert scores.estimate("all", "effect").value == pytest.approx(
        (found.value + scores.estimate(2, "effect").value) / 2, abs=2e-6
    )
    assert all(weight.requires_grad for weight in model.head._network.parameters())


@pytest.mark.slow
@pytest.mark.parametrize("family", families.DECODERS)
def test_a_decoders_gradients_are_those_of_its_own_loss(family, models, tmp_path):
    families.save_family(family, models, tmp_path, transformers.AutoModelForCausalLM)
    network = transformers.AutoModelForCausalLM.from_pretrained(
        tmp_path, attn_implementation="eager"
    )
    ids = [5, 9, 30, 12, 7, 22]
    output = network(torch.tensor([ids]), labels=torch.tensor([ids]), output_hidden_states=True)
    (expected,) = torch.autograd.grad(output.loss * 5 / math.log(2), output.hidden_states[1])
    found = next(
        Model(Checkpoint(tmp_path)).gradients([ids * 2, ids], 12 + np.arange(5), np.array(ids[1:]))
    )
    torch.testing.assert_close(found[12:], expected[0], atol=1e-3, rtol=1e-3)
    assert not found[:12].any()
