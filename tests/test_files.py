import errno
import os

import pytest

from promptopt.errors import InputError
from promptopt.util.files import read_text, write_text


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_utf_16_is_refused_by_name_with_or_without_its_mark(tmp_path, encoding):
    (path := tmp_path / "guideline.txt").write_text("Mark each rash.", encoding=encoding)
    with pytest.raises(InputError, match=r"guideline\.txt:1: not UTF-8 .*UTF-16"):
        read_text(path)


def test_a_private_file_stays_private(tmp_path):
    (path := tmp_path / "frozen.json").touch(0o600)
    write_text(path, "new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


def test_a_link_leads_no_write_elsewhere(tmp_path):
    (other := tmp_path / "other").write_text("mine")
    (path := tmp_path / ".gitignore").symlink_to(other)
    write_text(path, "*")
    assert (path.read_text(), other.read_text()) == ("*", "mine")


def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    (path := tmp_path / "report.html").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        write_text(path, "corpus text")
    assert {found.name: found.read_text() for found in tmp_path.iterdir()} == {path.name: "old"}
