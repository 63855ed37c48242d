"""The hash of the code, and its commit."""

import json
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest
import toy

from wordprobe.analyses.listing import STAGE_KINDS
from wordprobe.corpora.settings import TASK_KINDS
from wordprobe.lineage import code
from wordprobe.lineage.code import module_hashes, running_code
from wordprobe.lineage.syntax import syntax_hash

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
        command = [python, "-I", "-c", script, code.PACKAGE / "lineage/syntax.py"]
        printed = subprocess.check_output(command, input=json.dumps(sources), text=True)
        assert json.loads(printed) == [syntax_hash(source) for source in sources], python


@pytest.mark.parametrize(
    "line",
    [
        "from . import helper",
        "from .helper import thing",
        "from ..floors import helper",
        "import wordprobe.analyses.floors.helper as h",
        "def late():\n    from wordprobe.analyses.floors import helper",
        "import_module('wordprobe.analyses.floors.helper')",
        "importlib.import_module('.helper', __package__)",
        "import_module(f'wordprobe.analyses.{name}.helper')",
        "import_module(name)",
        "if TYPE_CHECKING:\n    pass\nelse:\n    from . import helper",
    ],
)
def test_no_form_of_import_slips_through(tmp_path, monkeypatch, line):
    monkeypatch.setattr(code, "PACKAGE", tmp_path)
    home = tmp_path / "analyses/floors"
    home.mkdir(parents=True)
    for name, text in {"__init__.py": "", "helper.py": "", "stage.py": line}.items():
        (home / name).write_text(text)
    assert {"analyses/floors/helper.py", "analyses/floors/__init__.py"} <= set(
        module_hashes("wordprobe.analyses.floors.stage")
    )


def test_a_stamp_covers_every_module_that_its_stage_loads(tmp_path):
    """Python's own list of what was imported, without the package's convenience imports."""
    module = STAGE_KINDS["probe"].module
    script = f"""
import sys, types
sys.modules["wordprobe"] = package = types.ModuleType("wordprobe")
package.__path__ = [{str(code.PACKAGE)!r}]
import {module}
print(*(m.__file__ for n, m in sys.modules.items() if n.startswith("wordprobe.")), sep="\\n")
"""
    paths = map(Path, toy.shell(tmp_path, "python", "-c", script).splitlines())
    loaded = {path.relative_to(code.PACKAGE).as_posix() for path in paths}
    assert "analyses/probe/solver.py" in loaded and loaded <= set(module_hashes(module))


def test_a_stage_depends_on_what_it_uses_and_no_more():
    modules = {name: set(module_hashes(kind.module)) for name, kind in STAGE_KINDS.items()}
    assert {f"analyses/tuning/kinds/{kind}.py" for kind in TASK_KINDS} <= modules["finetune"]
    for name, used in modules.items():
        assert not [m for m in used if m.startswith(("report/", "study/", "lineage/"))], name
        assert not [m for m in used if m.endswith(("/analysis.py", "/cells.py", "/figures.py"))]
        assert ("corpora/reading.py" in used) == (name in ("corpus", "task")), name
    assert "analyses/probe/settings.py" not in modules["finetune"] | modules["attention"]


def test_presenting_imports_no_torch(tmp_path):
    script = "import sys, wordprobe.stages.report, wordprobe.stages.track; print(*sys.modules)"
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
