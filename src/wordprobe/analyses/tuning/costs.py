"""For `plan`: a few steps of the real fine-tuning, timed."""

import time
from itertools import islice
from statistics import mean

import numpy as np

from wordprobe.analyses.tuning.finetune import TOO_LARGE, FineTuner
from wordprobe.analyses.tuning.keys import TuningKeys
from wordprobe.analyses.tuning.loop import Trainer, make_optimiser, shuffled_batches, total_steps
from wordprobe.analyses.tuning.objective import Item
from wordprobe.errors import explaining_memory
from wordprobe.models.devices import reusing_memory
from wordprobe.study.stopwatch import seconds_each, seconds_of
from wordprobe.study.workload import Cost, Workload

EXAMPLES_TRIED = 2000


def cost(workload: Workload, name: str) -> Cost:
    keys, data = workload.params.part(TuningKeys), workload.task(name)
    task, training = keys.task[name], keys.task[name].training
    workload.unload()
    examples, started = data.train[:EXAMPLES_TRIED], time.perf_counter()
    one_pass = training.model_copy(update={"steps": None, "epochs": 1, "probe_steps": ()})
    tuner = FineTuner(task.kind, workload.checkpoint, examples, data.dev, one_pass)
    per_item = (time.perf_counter() - started) / len(tuner.items)
    items = round(len(tuner.items) * len(data.train) / len(examples))
    steps = total_steps(training, items)

    drawn = shuffled_batches(tuner.items, training.batch_size, 0)
    batches = sorted(islice(drawn, total_steps(one_pass, len(tuner.items))), key=_padded)
    typical = min(batches, key=lambda b: abs(_padded(b) - mean(map(_padded, batches))))
    with explaining_memory(TOO_LARGE), reusing_memory():
        precision = workload.checkpoint.loading.precision
        trainer = Trainer(tuner.load()[0], tuner.objective, workload.params.compute, precision)
        per_token, per_update = _step_rates(trainer, tuner, typical)

        def score(size: int) -> int:
            tuner.objective.evaluate(trainer.predict, data.dev[:size])
            return sum(len(example.text) + len(example.pair) for example in data.dev[:size])

        per_character = seconds_each(score, training.batch_size, len(data.dev))
    checkpoints = 1 + len(training.probe_steps)
    scored = (1 + checkpoints) * sum(len(e.text) + len(e.pair) for e in data.dev)  # at step 0 too
    per_step = per_update + per_token * mean(map(_padded, batches))
    seconds = keys.repeats * (steps * per_step + scored * per_character)
    seconds += min(items, steps * training.batch_size) * per_item
    return Cost(seconds, keys.repeats * checkpoints * workload.model_bytes)


def _step_rates(trainer: Trainer, tuner: FineTuner, batch: list[Item]) -> tuple[float, float]:
    """Seconds for a token's gradient, and for an update."""
    optimiser, random = (
        make_optimiser(trainer.model, tuner.objective.settings),
        np.random.default_rng(0),
    )

    def backward(size: int) -> int:
        """Beyond one batch, several: a large one may not fit, and a small one be too quick."""
        rounds = max(size // len(batch), 1)
        for _ in range(rounds):
            optimiser.zero_grad()
            trainer.backward(tuner.objective.prepare(batch[-size:], random))
        return rounds * _padded(batch[-size:])

    trainer.model.train()
    backward(1)
    trainer.update(optimiser)  # the first also makes the optimiser's state
    per_token = seconds_each(backward, min(4, len(batch)), 8 * len(batch))
    return per_token, seconds_of(lambda: trainer.update(optimiser))


def _padded(batch: list[Item]) -> int:
    return len(batch) * max(len(item["input_ids"]) for item in batch)
