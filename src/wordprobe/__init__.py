"""Does a Chinese language model encode word structure? See docs/reference.md.

The names in `__all__` are the public interface. Every submodule is private.
"""

import random
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wordprobe.api.comparing import compare
    from wordprobe.api.drawing import draw, figures, read_cells
    from wordprobe.api.inspecting import inspect_model
    from wordprobe.api.measuring import (
        compare_tokens,
        induce_words,
        knock_out,
        measure_attention,
        run_measure,
        steer,
        train_probes,
    )
    from wordprobe.api.mistakes import probe_errors, word_errors, word_recall
    from wordprobe.api.models import encode, release_model, view_head
    from wordprobe.api.probes import boundary_probabilities, segment, tag_characters, view_layers
    from wordprobe.api.reading_times import measure_surprisal, word_surprisal
    from wordprobe.api.running import run
    from wordprobe.api.scoring import score_segmentation
    from wordprobe.api.series import inspect_series
    from wordprobe.api.text import corpus_sentences, corpus_stats
    from wordprobe.errors import WordprobeError
    from wordprobe.measure import Measure
    from wordprobe.models.refusals import CannotMeasureError
    from wordprobe.project.planning import plan
    from wordprobe.project.publishing import publish
    from wordprobe.project.reading import Run, trace_cell
    from wordprobe.project.starting import init_project, use_preset
    from wordprobe.project.upgrading import upgrade
    from wordprobe.project.verifying import Verification, verify
    from wordprobe.scores.scores import Scores

__all__ = [
    "CannotMeasureError",
    "Measure",
    "Run",
    "Scores",
    "Verification",
    "WordprobeError",
    "boundary_probabilities",
    "compare",
    "compare_tokens",
    "corpus_sentences",
    "corpus_stats",
    "draw",
    "encode",
    "figures",
    "induce_words",
    "init_project",
    "inspect_model",
    "inspect_series",
    "knock_out",
    "measure_attention",
    "measure_surprisal",
    "plan",
    "probe_errors",
    "publish",
    "read_cells",
    "release_model",
    "run",
    "run_measure",
    "score_segmentation",
    "segment",
    "steer",
    "tag_characters",
    "trace_cell",
    "train_probes",
    "upgrade",
    "use_preset",
    "verify",
    "view_head",
    "view_layers",
    "word_errors",
    "word_recall",
    "word_surprisal",
]
# Each name is imported when first used, so that the command can catch Ctrl-C from its start.
_NAMES = {
    "api.comparing": ["compare"],
    "api.drawing": ["draw", "figures", "read_cells"],
    "api.inspecting": ["inspect_model"],
    "api.measuring": [
        "compare_tokens",
        "induce_words",
        "knock_out",
        "measure_attention",
        "run_measure",
        "steer",
        "train_probes",
    ],
    "api.mistakes": ["probe_errors", "word_errors", "word_recall"],
    "api.models": ["encode", "release_model", "view_head"],
    "api.reading_times": ["measure_surprisal", "word_surprisal"],
    "api.probes": [
        "boundary_probabilities",
        "segment",
        "tag_characters",
        "view_layers",
    ],
    "api.running": ["run"],
    "api.series": ["inspect_series"],
    "api.text": ["corpus_sentences", "corpus_stats"],
    "api.scoring": ["score_segmentation"],
    "errors": ["WordprobeError"],
    "measure": ["Measure"],
    "models.refusals": ["CannotMeasureError"],
    "project.planning": ["plan"],
    "project.publishing": ["publish"],
    "project.reading": ["Run", "trace_cell"],
    "project.starting": ["init_project", "use_preset"],
    "project.upgrading": ["upgrade"],
    "project.verifying": ["Verification", "verify"],
    "scores.scores": ["Scores"],
}
_MODULES = {name: f"wordprobe.{module}" for module, names in _NAMES.items() for name in names}


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'wordprobe' has no attribute '{name}'")
        state = random.getstate()  # rich draws as it is imported, which a seeded loop would feel
        module = import_module(_MODULES[name])
        random.setstate(state)
        return getattr(module, name)
