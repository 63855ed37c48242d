"""Does a Chinese language model encode word structure? See docs/commands.md.

The names in `__all__` are the public interface. Every submodule is private.
"""

from wordprobe.api.comparing import compare
from wordprobe.api.corpus import corpus_stats, score_segmentation
from wordprobe.api.heads import measure_attention, view_head
from wordprobe.api.planning import plan
from wordprobe.api.probes import segment, train_probes
from wordprobe.api.project import init_project, use_preset
from wordprobe.api.publishing import publish
from wordprobe.api.tracing import trace_cell
from wordprobe.api.upgrading import upgrade
from wordprobe.api.verifying import Verification, verify
from wordprobe.errors import WordprobeError

__all__ = [
    "Verification",
    "WordprobeError",
    "compare",
    "corpus_stats",
    "init_project",
    "measure_attention",
    "plan",
    "publish",
    "score_segmentation",
    "segment",
    "trace_cell",
    "train_probes",
    "upgrade",
    "use_preset",
    "verify",
    "view_head",
]
