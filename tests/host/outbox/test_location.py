import os

import pytest

from convalesce_emit_gx.host import temporary_folder
from tests.support.hosts import BAD_KAFKA, finish

HOMELESS = """
import os, pwd
for name in ("HOME", "XDG_STATE_HOME"):
    os.environ.pop(name, None)
def unlisted(uid): raise KeyError(uid)
pwd.getpwuid = unlisted
"""
IN_A_DELETED_FOLDER = """
import os, sys, tempfile
sys.path.append(os.getcwd())
with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
"""


@pytest.mark.parametrize(
    ("odd", "folder"), [(HOMELESS, None), (HOMELESS, "~/spool"), (IN_A_DELETED_FOLDER, "spool")]
)
def test_no_place_for_an_outbox_does_not_stop_publishing(host, monkeypatch, tmp_path, odd, folder):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    [result], errors = finish(host.start("publish()", odd, SPOOL_DIR=folder))
    assert (result["status"], errors) == ("published", "")


def test_a_user_with_no_home_spools_in_a_private_temporary_folder(host, monkeypatch, tmp_path):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    [spooled], _ = finish(host.start("publish()", HOMELESS, SPOOL_DIR=None, **BAD_KAFKA))
    assert (tmp_path / f"convalesce-relay-{os.geteuid()}").stat().st_mode & 0o777 == 0o700
    finish(host.start("publish()", HOMELESS, SPOOL_DIR=None))
    assert spooled["observation_id"] in host.ids()


def test_flush_with_a_home_finds_what_was_spooled_without_one(host, monkeypatch, tmp_path):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "home"))
    [spooled], _ = finish(host.start("publish()", HOMELESS, SPOOL_DIR=None, **BAD_KAFKA))
    assert host.pipeline.run("flush", SPOOL_DIR=None).returncode == 0
    assert host.ids() == [spooled["observation_id"]]


def test_a_temporary_folder_that_others_can_write_is_not_used(monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere").chmod(0o777)
    (tmp_path / f"convalesce-relay-{os.geteuid()}").symlink_to("elsewhere")
    assert not temporary_folder().is_relative_to(tmp_path)


def test_a_temporary_folder_that_another_user_made_is_not_used(monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert temporary_folder().is_relative_to(tmp_path / f"convalesce-relay-{os.geteuid()}")
    monkeypatch.setattr(os, "geteuid", lambda: 54321)
    assert not temporary_folder().is_relative_to(tmp_path)


def test_a_result_that_needs_an_outbox_in_a_deleted_folder_names_the_fix(lone_host):
    [result], _ = finish(lone_host.start("publish()", IN_A_DELETED_FOLDER, SPOOL_DIR="spool"))
    assert result["status"] == "lost"
    assert "set CONVALESCE_SPOOL_DIR" in result["error"]
