"""`scores.json`."""

from wordprobe.analyses.floors.results import FloorResult
from wordprobe.analyses.gaps.results import GapResult
from wordprobe.analyses.knockout.results import KnockoutResult
from wordprobe.analyses.probe.results import ProbeResult
from wordprobe.storage import Stored


class Scores(Stored):
    """What a comparison needs, down to each test sentence's counts.

    Format 1 has no counts on dev, of a tuned model only those of its best layer, and nothing that
    has a default.
    """

    format: int = 2
    model: str
    probes: dict[str, dict[str, ProbeResult]]  # by model, then by corpus
    floors: dict[str, FloorResult]
    labels: dict[str, str]  # each corpus's budget and stand-in
    gaps: dict[str, dict[str, GapResult]] = {}  # without their curves
    knockouts: dict[str, dict[str, KnockoutResult]] = {}
    ranked: dict[str, str] = {}  # the display names of the models for a leaderboard
    caveats: dict[str, tuple[str, ...]] = {}  # by model
    doubts: dict[str, tuple[str, ...]] = {}  # by corpus
