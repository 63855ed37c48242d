"""Downloads, mirrors, archives and treebank folders."""

import hashlib
import io
import tarfile
import zipfile

import pytest
from servers import file_server

from wordprobe import WordprobeError
from wordprobe.corpora import sources, text
from wordprobe.corpora.settings import Source
from wordprobe.corpora.sources import SourceFinder

BODY = "猫 看 书".encode()
SHA = hashlib.sha256(BODY).hexdigest()


def lines(folder, **source):
    return [
        line
        for document in SourceFinder(folder).documents(Source(**source))
        for line in document.lines
    ]


def test_a_broken_download_is_tried_again_and_then_kept(tmp_path):
    with file_server({"a.txt": BODY}, failures=1) as (url, requested):
        for _ in range(2):
            assert lines(tmp_path, url=f"{url}/a.txt", sha256=SHA) == ["猫 看 书"]
    assert len(requested) == 2


@pytest.mark.parametrize(
    ("files", "failures", "cause"),
    [({}, 0, "HTTPError"), ({"a.txt": b"x"}, 0, "SHA-256 is wrong"), ({"a.txt": BODY}, 9, "Error")],
)
def test_a_failed_download_leaves_nothing(tmp_path, monkeypatch, files, failures, cause):
    monkeypatch.setattr(sources, "RETRIES", 0)
    with (
        file_server(files, failures) as (url, _),
        pytest.raises(WordprobeError, match=cause) as error,
    ):
        lines(tmp_path, url=f"{url}/a.txt?token=hush", sha256=SHA)
    assert "hush" not in str(error.value)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_the_mirror_comes_first_and_is_checked(tmp_path, monkeypatch):
    for folder, body in (("one", b"another file"), ("two", BODY)):
        (tmp_path / "mirror" / folder).mkdir(parents=True)
        (tmp_path / "mirror" / folder / "a.txt").write_bytes(body)
    monkeypatch.setenv("WORDPROBE_MIRROR", "mirror")
    with file_server({}) as (url, requested):
        assert lines(tmp_path, url=f"{url}/a.txt", sha256=SHA) == ["猫 看 书"]
    assert not requested


def test_archives_are_read_and_never_extracted(tmp_path, monkeypatch):
    home = tmp_path / "home"
    home.mkdir()
    with zipfile.ZipFile(home / "a.zip", "w") as zipped:
        zipped.writestr("../out", BODY)
    with tarfile.open(home / "a.tgz", "w:gz") as tarred:
        member = tarfile.TarInfo("../out")
        member.size = len(BODY)
        tarred.addfile(member, io.BytesIO(BODY))
    for name in ("a.zip", "a.tgz"):
        assert lines(home, path=name, member="../out") == ["猫 看 书"]
        with pytest.raises(WordprobeError, match="has no file b"):
            lines(home, path=name, member="b")
    assert len(list(tmp_path.rglob("*"))) == 3
    monkeypatch.setattr(text, "MAX_FILE_BYTES", 5)
    with pytest.raises(WordprobeError, match="over 5 bytes"):
        lines(home, path="a.zip", member="../out")


def test_a_treebank_folder_gives_the_trees_of_its_split(tmp_path):
    for form in ("bracketed", "raw"):
        (tmp_path / "ctb/data" / form).mkdir(parents=True)
        for name in ("chtb_001.fid", "chtb_0002.nw", "chtb_0003", "chtb_0010.bn"):
            (tmp_path / "ctb/data" / form / name).write_text(f"{form} {name}")
    found = lines(tmp_path, path="ctb", files="2-3, 10")
    assert found == ["bracketed chtb_0002.nw", "bracketed chtb_0003", "bracketed chtb_0010.bn"]


def test_skipped_lines_keep_the_others_numbers(tmp_path):
    (tmp_path / "f").write_text("a\nb\nc\nd\ne")
    assert lines(tmp_path, path="f", skip_lines="2-3, 5") == ["a", "", "", "d", ""]


def test_a_stated_hash_is_checked(tmp_path):
    (tmp_path / "f").write_text("other")
    with pytest.raises(WordprobeError, match="has the SHA-256"):
        lines(tmp_path, path="f", sha256=SHA)
