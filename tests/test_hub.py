"""Models from a local stand-in for the hub, or for a mirror of it, with its usual failures."""

import hashlib
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
import pytest
import toy
import transformers
from families import edit_json, save_as_pickle

import wordprobe
from wordprobe import WordprobeError
from wordprobe.corpora.sources import SourceFinder
from wordprobe.models.checkpoints import Checkpoint, find_at_hand, find_checkpoint, find_model
from wordprobe.models.model import Model
from wordprobe.models.settings import Loading, ModelKeys

TRUSTED = Loading(trust_remote_code=True)
CODE = """
from transformers import BertConfig, BertModel
from .factor import FACTOR

class FarConfig(BertConfig):
    model_type = "far"

class FarModel(BertModel):
    config_class = FarConfig

    def __init__(self, config):
        super().__init__(config)
        self.embeddings.register_forward_hook(lambda _module, _inputs, output: FACTOR * output)
"""


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Serves the folders under `root` as `we/<name>`. It has no API, and names no error."""
    state = SimpleNamespace(root=tmp_path / "hub", status={}, down=None)
    state.root.mkdir()

    def commit(name):
        files = sorted((state.root / name).glob("*"))
        return hashlib.sha1(b"".join(path.read_bytes() for path in files)).hexdigest()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            _, _, name, *_, file = self.path.split("/")
            path = state.root / name / file
            status = state.down or state.status.get(file, 200 if path.is_file() else 404)
            body = path.read_bytes() if status == 200 else b""
            self.send_response(status)
            if status == 401:
                self.send_header("X-Error-Code", "GatedRepo")
            if status == 200:
                self.send_header("X-Repo-Commit", commit(name))
                self.send_header("ETag", hashlib.sha1(body).hexdigest())
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    state.commit = commit
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", address)
        monkeypatch.setattr("huggingface_hub.hf_api.api.endpoint", address)
        monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr("huggingface_hub.utils._http.time.sleep", lambda _: None)
        yield state
        server.shutdown()


@pytest.fixture
def sharded(hub, models):
    folder = hub.root / "sharded"
    network = transformers.AutoModel.from_pretrained(models["bert"])
    network.save_pretrained(folder, max_shard_size="60KB")
    transformers.AutoTokenizer.from_pretrained(models["bert"]).save_pretrained(folder)
    return folder


def assert_is_the_toy(name, models):
    found, expected = (wordprobe.encode("猫看书", model=m)[0] for m in (name, models["bert"]))
    np.testing.assert_array_equal(found, expected)


def test_a_pickle_is_fetched_only_if_there_is_nothing_else(models, hub):
    bare = save_as_pickle(models["bert"], hub.root / "bare")
    assert find_checkpoint("we/bare").revision == hub.commit("bare")
    assert_is_the_toy("we/bare", models)
    shutil.copy(models["bert"] / "model.safetensors", bare)
    assert not list(find_checkpoint("we/bare").folder.glob("*.bin"))


@pytest.mark.parametrize("status", [403, 404])
def test_a_file_that_is_not_served_is_done_without(models, hub, sharded, status):
    (sharded / "generation_config.json").write_text("{}")
    hub.status["generation_config.json"] = status
    assert_is_the_toy("we/sharded", models)


@pytest.mark.parametrize("down", [429, 503, "offline"])
def test_a_cached_model_needs_no_hub(models, hub, sharded, monkeypatch, down):
    keys = ModelKeys(name="we/sharded")
    assert find_at_hand(keys, Loading(), SourceFinder()) is None
    fetched = find_checkpoint("we/sharded")
    hub.down = 500 if down == "offline" else down
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", down == "offline")
    assert_is_the_toy("we/sharded", models)
    assert find_at_hand(keys, Loading(), SourceFinder()).hashes == fetched.hashes
    fetched.weight_files()[-1].unlink()
    assert find_at_hand(keys, Loading(), SourceFinder()) is None


def test_a_failure_is_never_taken_for_a_file_that_does_not_exist(models, hub, sharded):
    hub.status["tokenizer_config.json"] = 429
    with pytest.raises(WordprobeError, match="Cannot get the model 'we/sharded'"):
        find_checkpoint("we/sharded")
    hub.status.clear()
    assert "tokenizer_config.json" in find_checkpoint("we/sharded").hashes


def test_a_gated_or_missing_repository_says_so(hub):
    with pytest.raises(WordprobeError, match="Check its name"):
        find_checkpoint("we/none")
    with pytest.raises(WordprobeError, match="it is no folder"):
        find_checkpoint("../no such/folder")
    hub.down = 401
    with pytest.raises(WordprobeError, match=r"is gated.*hf auth login"):
        find_checkpoint("we/gated")


def test_code_of_another_repository_is_pinned_hashed_and_copied(
    models, hub, sharded, tmp_path, monkeypatch
):
    modules = str(tmp_path / "modules")
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", modules)
    monkeypatch.syspath_prepend(modules)
    (hub.root / "code").mkdir()
    (hub.root / "code/far.py").write_text(CODE)
    (hub.root / "code/factor.py").write_text("FACTOR = 2\n")
    classes = {"AutoConfig": "we/code--far.FarConfig", "AutoModel": "we/code--far.FarModel"}
    edit_json(sharded / "config.json", model_type="far", auto_map=classes)

    def factor(checkpoint):
        (found,), (plain,) = (m.encode("猫", [0]) for m in (Model(checkpoint), toy_model))
        return round(float((found / plain).mean()))

    toy_model, first = (
        Model(Checkpoint(models["bert"])),
        find_checkpoint("we/sharded", None, TRUSTED),
    )
    pinned = ModelKeys(name="we/sharded", revisions={"we/code": hub.commit("code")})
    assert factor(first) == 2 and {"code/far.py", "code/factor.py"} <= first.hashes.keys()
    first.copy_to(tmp_path / "copy")
    toy.replace(hub.root / "code/factor.py", "2", "3")
    later = find_checkpoint("we/sharded", None, TRUSTED)
    assert factor(later) == 3 and later.setup_hashes() != first.setup_hashes()
    hub.down = 500
    assert factor(find_model(pinned, TRUSTED, SourceFinder(), offline=True)) == 2
    assert factor(Checkpoint(tmp_path / "copy", TRUSTED)) == 2


def test_a_models_hashes_do_not_depend_on_what_else_is_in_the_cache(hub, sharded, tmp_path):
    before = find_checkpoint("we/sharded").hashes
    for name in ("modules.json", "notes.txt", "model.fp16.safetensors", "tokenizer_old.json"):
        (find_checkpoint("we/sharded").folder / name).write_text("{}")
    assert find_checkpoint("we/sharded").hashes == before
    find_checkpoint("we/sharded").copy_to(tmp_path / "copy")
    assert Checkpoint(tmp_path / "copy").hashes == before


def test_a_cell_is_recomputed_at_the_revision_that_it_recorded(hub, models, tmp_path, undrawn):
    shutil.copytree(models["bert"], hub.root / "moving")
    changes = {"tasks": [], "reprobe": [], "skip": ["attention", "floors", "steering", "knockout"]}
    changes |= {"further_models": {"same": {"name": "we/moving"}}, "features.layers": [0, 1]}
    root = toy.make_project(tmp_path / "study", "we/moving", **changes)
    toy.run_here(root)
    network = transformers.BertForPreTraining(
        transformers.AutoConfig.from_pretrained(models["bert"])
    )
    network.save_pretrained(hub.root / "moving")
    for cell in ("layers/base/toy/1", "layers/same/toy/1"):
        assert wordprobe.verify(cell, recompute=True, study=root)
    shutil.rmtree(tmp_path / "cache")  # and this stand-in, like some mirrors, has only the latest
    with pytest.raises(WordprobeError, match="in place of"):
        wordprobe.verify("layers/base/toy/1", recompute=True, study=root)
