"""The paper's probe, which tags each character from its hidden state."""

from wordprobe.keys import Probe
from wordprobe.measure import Measure
from wordprobe.scores.results import ProbeResult

from .view import VIEW

MEASURE = Measure(
    name="probe",
    compute=f"{__name__}.compute:compute",
    view=VIEW,
    settings=Probe,
    result=ProbeResult,
    needs=("features",),
    uses="hidden states",
    default_for="all",
)
