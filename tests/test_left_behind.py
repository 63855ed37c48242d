"""What a call leaves in the caller's process, and in `--out`."""

import json
import shutil
import sys

import pytest
import toy

import wordprobe
from wordprobe.storage import files_in

STATE = """
import json, logging, os, sys
import huggingface_hub, torch, transformers.modeling_utils, threadpoolctl
from huggingface_hub.utils import are_progress_bars_disabled

def state():
    levels = [logging.getLogger(name).level for name in ("huggingface_hub", "transformers")]
    bars = [are_progress_bars_disabled(), transformers.logging.is_progress_bar_enabled()]
    return {"levels": levels, "bars": bars, **os.environ}

before = state()
import wordprobe
wordprobe.encode("猫", model=sys.argv[1])
try:
    wordprobe.encode("猫", model="nobody/nothing")
except wordprobe.WordprobeError:
    pass
wordprobe.trace_cell("probe/toy/1")
print(json.dumps({key: value for key, value in state().items() if before.get(key) != value}))
"""


def test_a_call_leaves_the_environment_the_logs_and_the_bars_as_they_were(project, models):
    shutil.rmtree(project / ".wordprobe")  # so that MLflow is asked
    said = toy.shell(
        project, sys.executable, "-c", STATE, models["bert"], env={"HF_HUB_OFFLINE": "1"}
    )
    assert json.loads(said) == {}


@pytest.mark.parametrize("error", [MemoryError, KeyboardInterrupt])
def test_an_inspection_that_stops_leaves_no_corpus(models, tmp_path, monkeypatch, error):
    def stop(*_, **__):
        raise error

    monkeypatch.setattr("wordprobe.measures.steering.compute.compute", stop)
    lines = [sentence.words for sentence in toy.sentences(150)]
    with pytest.raises((wordprobe.WordprobeError, KeyboardInterrupt)):
        wordprobe.inspect_model(models["bert"], lines, tmp_path)
    left = [tmp_path / name for name in files_in(tmp_path) if not name.endswith(".lock")]
    assert not [path for path in left if path.suffix == ".parquet"]
    assert bool(left) == (error is KeyboardInterrupt)  # which the same command resumes
