"""Does a Chinese language model encode word structure? See docs/commands.md.

The names in `__all__` are the public interface. Every submodule is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wordprobe.api.comparing import compare
    from wordprobe.api.corpus import corpus_sentences, corpus_stats, score_segmentation
    from wordprobe.api.drawing import figures
    from wordprobe.api.encoding import encode
    from wordprobe.api.heads import measure_attention, view_head
    from wordprobe.api.kept_model import release_model
    from wordprobe.api.mistakes import probe_errors
    from wordprobe.api.planning import plan
    from wordprobe.api.probes import train_probes
    from wordprobe.api.project import init_project, use_preset
    from wordprobe.api.publishing import publish
    from wordprobe.api.segmenting import segment, tag_characters
    from wordprobe.api.sheets import read_cells
    from wordprobe.api.tracing import trace_cell
    from wordprobe.api.upgrading import upgrade
    from wordprobe.api.uses import induce_words, knock_out
    from wordprobe.api.verifying import Verification, verify
    from wordprobe.errors import WordprobeError

__all__ = [
    "Verification",
    "WordprobeError",
    "compare",
    "corpus_sentences",
    "corpus_stats",
    "encode",
    "figures",
    "induce_words",
    "init_project",
    "knock_out",
    "measure_attention",
    "plan",
    "probe_errors",
    "publish",
    "read_cells",
    "release_model",
    "score_segmentation",
    "segment",
    "tag_characters",
    "trace_cell",
    "train_probes",
    "upgrade",
    "use_preset",
    "verify",
    "view_head",
]

# Each name is imported when first used, so that the command can catch Ctrl-C from its start.
_MODULES = {
    "Verification": "wordprobe.api.verifying",
    "WordprobeError": "wordprobe.errors",
    "compare": "wordprobe.api.comparing",
    "corpus_sentences": "wordprobe.api.corpus",
    "corpus_stats": "wordprobe.api.corpus",
    "encode": "wordprobe.api.encoding",
    "figures": "wordprobe.api.drawing",
    "induce_words": "wordprobe.api.uses",
    "init_project": "wordprobe.api.project",
    "knock_out": "wordprobe.api.uses",
    "measure_attention": "wordprobe.api.heads",
    "plan": "wordprobe.api.planning",
    "probe_errors": "wordprobe.api.mistakes",
    "publish": "wordprobe.api.publishing",
    "read_cells": "wordprobe.api.sheets",
    "release_model": "wordprobe.api.kept_model",
    "score_segmentation": "wordprobe.api.corpus",
    "segment": "wordprobe.api.segmenting",
    "tag_characters": "wordprobe.api.segmenting",
    "trace_cell": "wordprobe.api.tracing",
    "train_probes": "wordprobe.api.probes",
    "upgrade": "wordprobe.api.upgrading",
    "use_preset": "wordprobe.api.project",
    "verify": "wordprobe.api.verifying",
    "view_head": "wordprobe.api.heads",
}


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'wordprobe' has no attribute '{name}'")
        return getattr(import_module(_MODULES[name]), name)
