"""What may leave the machine: no corpus text, no secret, and no absolute path."""

import hashlib
import re
import shutil
from pathlib import Path

import pytest
import toy
from servers import file_server

import wordprobe
from wordprobe.privacy import public_text
from wordprobe.runs.params import load_params
from wordprobe.storage import files_in


def pushed_text(root, remote):
    """The prepared files and the dumps that `dvc push` uploads."""
    toy.shell(root, "dvc", "remote", "add", "--force", "--default", "team", remote)
    toy.shell(root, "dvc", "push")
    uploaded = {hashlib.md5((remote / name).read_bytes()).digest() for name in files_in(remote)}
    assert (
        hashlib.md5((root / "models/_wordprobe/pos/model.safetensors").read_bytes()).digest()
        in uploaded
    )
    private = [*root.glob("data/prepared/**/*.parquet"), *root.glob("data/features/*/*/*.safet*")]
    assert len(private) > 10
    return [hashlib.md5(path.read_bytes()).digest() in uploaded for path in private]


def test_dvc_push_takes_no_text_until_one_key_says_so(project, tmp_path):
    assert not any(pushed_text(project, tmp_path / "remote"))
    toy.replace("dvc.yaml", "&push_text false", "&push_text true")
    assert all(pushed_text(project, tmp_path / "remote"))


@pytest.mark.slow
def test_a_record_holds_no_absolute_path(whole_study, tmp_path, monkeypatch):
    root = Path(shutil.copytree(whole_study, tmp_path / "study"))
    monkeypatch.chdir(root)
    with Path("params.yaml").open("a") as params:
        params.write(f"# Copied from '{root}/old.yaml'.\n")
    toy.edit_params(
        root, {"tracking.experiment": f"{root}/runs", "task.pos.stand_in": f"as {root}/a"}
    )
    toy.replace("dvc.yaml", "stages:\n", f"stages:\n  mine:\n    cmd: sh {root}/x.sh  # {root}/y\n")
    toy.run_here(root, "report")
    record = wordprobe.publish(tmp_path / "record")
    texts = [(record / name).read_text(errors="replace") for name in files_in(record)]
    assert tmp_path.parts[3] not in "".join(texts) + toy.page(record)  # which all tests' paths hold
    cell = "floor/toy/ngram"
    sources = wordprobe.trace_cell(cell)["stages"]["prepare_corpus@toy"]["sources"]
    assert list(sources) == [str(whole_study / "toy.txt")]  # where it ran, the path is known
    (source,) = load_params(record / "params.yaml").corpus["toy"].train
    with pytest.raises(wordprobe.WordprobeError, match=f"needs {source.path}"):
        wordprobe.verify(cell, recompute=True, study=record)
    (record / source.path).parent.mkdir(parents=True)
    shutil.copyfile("toy.txt", record / source.path)
    assert wordprobe.verify(cell, recompute=True, study=record)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("/home/ann lee/我的 corpus.txt", "local/#/我的 corpus.txt"),
        ("/home/ann/model/", "local/#/model"),
        ("~ann/model", "local/#/model"),
        (r"C:\Users\ann\a.txt", "local/#/a.txt"),
        (r"\\server\ann\a.txt", "local/#/a.txt"),
        ("see (/home/ann/a.txt), or --in=/home/ann/b", "see (local/#/a.txt), or --in=local/#/b"),
        ("at file:///home/ann/a.txt", "at local/#/a.txt"),
        ("https://example.org/a?name=b c&token=hush", "https://example.org/a"),
        ("https://me:hush@example.org/a/b.txt?token=hush", "https://example.org/a/b.txt"),
        *((same, same) for same in ("~/a/b", "google-bert/bert", "../a/b", "a / b", toy.HOSTILE)),
    ],
)
def test_what_is_made_public(text, expected):
    assert re.sub("[0-9a-f]{8}", "#", public_text(text)) == expected
    assert public_text(public_text(text)) == public_text(text)


def test_files_of_one_name_stay_apart():
    assert public_text("/a/x/train.txt") != public_text("/b/x/train.txt")


def test_a_secret_comes_from_the_environment_and_no_query_reaches_the_lock(project, cli):
    body = Path("other.txt").read_bytes()
    with file_server({"a.txt": body}) as (url, requested):
        source = {"url": f"{url}/a.txt?raw=plain", "sha256": hashlib.sha256(body).hexdigest()}
        changes = {"corpora": ["toy", "other"], "corpus.other.train": source}
        toy.edit_params(project, changes | {"corpus.other.train.query_variable": "HOME"})
        assert "WORDPROBE_" in cli("check", status=2)
        toy.edit_params(project, {"corpus.other.train.query_variable": "WORDPROBE_TOY"})
        assert "variable WORDPROBE_TOY" in cli("stage", "corpus", "other", status=2)
        secret = {"WORDPROBE_TOY": "token=hush"}
        output = toy.shell(project, "dvc", "repro", "prepare_corpus@other", env=secret)
    assert requested == ["/a.txt?raw=plain&token=hush"] and "hush" not in output
    stored = (name for name in files_in(project) if name != "params.yaml")
    assert not [n for n in stored if re.search(b"token=hush|raw=plain", Path(n).read_bytes())]
    cli("stage", "corpus", "other")  # what was downloaded needs no secret
