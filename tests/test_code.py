"""The hash of the code, and its commit."""

import json
import re
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import frozen
import pytest
import toy

import wordprobe
from wordprobe.runs import code
from wordprobe.runs.code import code_hashes, running_code
from wordprobe.runs.kinds import KINDS
from wordprobe.runs.stamps import entries_of
from wordprobe.runs.syntax import syntax_hash
from wordprobe.views.listing import MEASURES

SOURCE = """
class Scale:
    def apply(self, *, values, by=None):
        print(f"{values!r:>{by}} 猫" "\\U0001fae8" f"{by=}", {**values, None: u"x"}, -0.5, ...)
        try:
            return [value * 2 for value in values if value]
        except* TypeError as error:
            match error:
                case None | [1, *_]:
                    pass
"""


def test_a_hash_ignores_how_the_code_is_written():
    rewritten = (
        SOURCE.replace("class Scale:", '"""A module."""\nclass Scale:  # why\n    """A class."""')
        .replace("value * 2 for", "(value*0x2)\n for")
        .replace('u"x"', "'x'")
    )
    assert syntax_hash(rewritten) == syntax_hash(SOURCE)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("* 2", "* 2.0"),
        ("* 2", "* '2'"),
        ("by=None", "by"),
        ("!r", ""),
        ("猫", "书"),
        ("[1,", "[True,"),
    ],
)
def test_a_hash_sees_what_the_code_says(old, new):
    assert syntax_hash(SOURCE.replace(old, new)) != syntax_hash(SOURCE)


def test_a_hash_is_the_same_under_every_python():
    """Stored lineages hold these hashes, so the value itself is pinned."""
    assert syntax_hash(SOURCE) == "17c1de788dca04dfbecd"
    sources = [SOURCE, *(path.read_text() for path in code.PACKAGE.rglob("*.py"))]
    script = (
        "import json, runpy, sys; hashed = runpy.run_path(sys.argv[1])['syntax_hash']; "
        "print(json.dumps([hashed(source) for source in json.load(sys.stdin)]))"
    )
    for python in Path(sys.base_prefix).parent.glob("3.1[2-9]*/bin/python"):  # as pyenv has them
        command = [python, "-I", "-c", script, code.PACKAGE / "runs/syntax.py"]
        printed = subprocess.check_output(command, input=json.dumps(sources), text=True)
        assert json.loads(printed) == [syntax_hash(source) for source in sources], python


HELPER = """
import os
from numpy import mean
LIMIT, SPARE = 1, 2
os.environ["SET"] = "on import"
def used(): return mean(LIMIT) + Plain().named() + getattr(Plain(), "by_text")
def unused(): raise ValueError("a message")
class Plain:
    size = 3
    def __init__(self): self.made = 4
    def named(self): return Derived()
    def by_text(self): return 5
    def unnamed(self): return 6
class Derived(dict):
    def called_by_a_library(self): return 7
"""


@pytest.mark.parametrize(
    "entry",
    [
        "from wordprobe.inner.helper import used\ndef run(): used()",
        "from wordprobe.inner.helper import used as other\ndef run(): other()",
        "from wordprobe.inner import helper\ndef run(): helper.used()",
        "from .inner.helper import used\ndef run(): used()",
        "def run():\n    from wordprobe.inner.helper import used\n    return [used]",
        "from wordprobe.inner import used\nTABLE = {1: used}\ndef run(): TABLE[1]()",
    ],
)
def test_a_stamp_sees_just_what_its_entry_can_reach(entry):
    def hashes(helper):
        sources = {"job.py": entry, "inner/helper.py": helper}
        sources["inner/__init__.py"] = "from wordprobe.inner.helper import used"
        return code_hashes(["job:run"], sources.get)

    def is_seen(old, new):
        assert old in HELPER
        return hashes(HELPER.replace(old, new)) != hashes(HELPER)

    assert all(is_seen(number, "9") for number in "13457")
    assert is_seen("numpy", "statistics") and is_seen("on import", "otherwise")
    assert not is_seen("a message", "another") and not is_seen("6", "9")


def test_the_package_imports_only_in_ways_that_a_stamp_follows():
    for path in code.PACKAGE.rglob("*.py"):
        text, name = path.read_text(), path.relative_to(code.PACKAGE).as_posix()
        assert not re.search(r"(?m)^ *import wordprobe\.", text), name
        by_name = re.search(r"(import_module|resolve_name)\(", text)
        assert not by_name or name in ("__init__.py", "measure.py", "runs/kinds.py")


def test_a_stamp_covers_every_function_that_its_stage_calls(whole_study, models, tmp_path):
    """As Python itself saw them called, in the study that uses everything, and in `surprisal`."""
    (tmp_path / "read.txt").write_text(toy.as_words(toy.sentences(3)))
    with frozen.noting_calls() as called:
        wordprobe.measure_surprisal(tmp_path / "read.txt", tmp_path / "out", model=models["gpt2"])
    called |= json.loads((whole_study.parent / frozen.CALLED).read_text())
    assert called.keys() == {*KINDS, *MEASURES} and "solve" in called["probe"]["scores/linear.py"]
    for kind, modules in called.items():
        covered = code.reached(entries_of(kind))
        for module, functions in modules.items():
            for name in functions:
                owner, _, _ = name.partition(".<")[0].rpartition(".")
                found = covered.get(module, {})
                is_whole = owner in found and not any(n.startswith(f"{owner}.") for n in found)
                is_special = owner in found and ".__" in name
                assert name.partition(".<")[0] in found or is_whole or is_special, (
                    kind,
                    module,
                    name,
                )


@pytest.mark.parametrize(
    ("module", "message", "is_stale"),
    [
        ("models/model.py", "does not fit in the memory", False),
        ("models/soundness.py", "It can still be probed", False),
        ("models/alignment.py", "cannot read Chinese", False),
        ("corpora/sources.py", "Could not download", False),
        ("measures/knockout/results.py", "test characters masked", False),
        ("keys.py", "give both `series` and `step`", False),
        ("tuning/loop.py", "The loss diverged", True),
    ],
)
def test_fine_tuning_is_stale_only_by_code_that_it_calls(package, module, message, is_stale):
    before = code_hashes([KINDS["finetune"].function])
    toy.replace(package / module, message, "is put in other words")
    assert (code_hashes([KINDS["finetune"].function]) != before) == is_stale


def test_no_job_depends_on_how_results_are_shown():
    for name, kind in KINDS.items():
        assert not [
            m for m in code_hashes([kind.function]) if m.startswith(("views/", "report/"))
        ], name


def test_presenting_imports_no_torch(tmp_path):
    script = "import sys, wordprobe.cli.app; print(*sys.modules)"
    assert not {"torch", "transformers"} & set(toy.shell(tmp_path, "python", "-c", script).split())


def test_a_checkout_records_its_commit_and_whether_it_was_dirty(package):
    checkout = package.parents[1]
    first = running_code()
    assert first.commit == toy.shell(checkout, "git", "rev-parse", "HEAD").strip()
    (checkout / "notes.txt").write_text("no part of the package")
    assert first.dirty is False and running_code() == first
    toy.commit(checkout)
    assert running_code() != first == running_code(known=[first])
    (package / "new.py").touch()
    assert running_code(known=[first]).dirty and "uncommitted" in str(running_code())
    toy.commit(checkout)
    assert running_code(known=[first]).commit != first.commit
    toy.shell(package, "git", "update-index", "--assume-unchanged", "new.py")
    (package / "new.py").write_text("UNSEEN = True")
    assert running_code().dirty


@pytest.mark.parametrize("commit", [None, "a" * 40])
def test_an_installed_package_does_not_take_the_commit_of_the_project_around_it(
    tmp_path, monkeypatch, commit
):
    toy.shell(tmp_path, "git", "init")
    toy.commit(tmp_path)
    site, version = tmp_path / ".venv/site-packages", metadata.version("wordprobe")
    monkeypatch.setattr(code, "PACKAGE", shutil.copytree(code.PACKAGE, site / "wordprobe"))
    (info := site / f"wordprobe-{version}.dist-info").mkdir()
    (info / "METADATA").write_text(f"Name: wordprobe\nVersion: {version}\n")
    if commit:
        (info / "direct_url.json").write_text(json.dumps({"vcs_info": {"commit_id": commit}}))
    monkeypatch.syspath_prepend(site)
    assert running_code() == code.Code(version=version, commit=commit)
