import os
import socket
import stat

import pytest

from kuntur._boinc import markup
from kuntur._boinc.accounts import Account
from kuntur._boinc.folder import ClientFolder
from kuntur._errors import KunturError

ADMINS = """<?xml version="1.0" encoding="UTF-8"?>
<cc_config>
  <!-- <ncpus>1</ncpus> -->
  <note>café</note><!-- why -->
  <log_flags><task_debug>1</task_debug></log_flags>
  <options><ncpus>9</ncpus><allow_multiple_clients>1</allow_multiple_clients></options>
</cc_config>
"""
ACCOUNT = Account("http://a.example/", "secret")


@pytest.fixture
def folder(tmp_path):
    with ClientFolder(tmp_path) as opened:
        yield opened


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_the_admins_own_settings_are_kept(folder, encoding):
    file = folder.path / "cc_config.xml"
    file.write_bytes(ADMINS.replace("\n", "\r\n").encode(encoding))
    (folder.path / "global_prefs_override.xml").write_text(
        "<global_preferences><work_buf_min_days>2</work_buf_min_days></global_preferences>"
    )
    folder.set_size(3, 0.25, 0.5)
    config, preferences = folder.settings()
    paths = ("log_flags/task_debug", "options/ncpus", "options/allow_multiple_clients")
    assert [markup.text(config, path) for path in paths] == ["1", "3", "0"]
    assert "<note>café</note>" in file.read_text()
    assert "<!-- why -->" in file.read_text()
    names = ("work_buf_min_days", "ram_max_used_busy_pct", "ram_max_used_idle_pct")
    assert [markup.number(preferences, name) for name in names] == [2, 25, 50]


def test_a_client_whose_user_always_counts_as_busy_may_use_the_network(folder):
    folder.set_size(1, 1, 1)
    assert markup.number(folder.settings()[1], "run_if_user_active") == 1


def test_nothing_is_never_written_as_the_zero_that_means_all(folder):
    folder.set_size(0, 0, 1)
    config, preferences = folder.settings()
    assert markup.number(config, "options/ncpus") == 1
    assert 0 < markup.number(preferences, "ram_max_used_busy_pct") < 0.01


@pytest.mark.parametrize(
    "content", [b"<cc_config>", b"<other/>", b"\0\1\0\0", b" " * (2 << 20)], ids=len
)
def test_a_damaged_file_is_named_and_left_alone(folder, content):
    (file := folder.path / "cc_config.xml").write_bytes(content)
    with pytest.raises(KunturError, match=r"cc_config\.xml: it .*; correct it"):
        folder.set_size(1, 1, 1)
    assert file.read_bytes() == content


def test_a_new_key_replaces_the_old_and_keeps_the_rest(folder):
    (file := folder.path / ACCOUNT.file_name).write_text(
        "<account><authenticator>old</authenticator><project_name>A</project_name></account>"
    )
    folder.add_account(ACCOUNT)
    assert folder.accounts() == [ACCOUNT]
    assert "<project_name>A<" in file.read_text()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600


def test_links_and_pipes_are_not_followed(folder, tmp_path_factory):
    (outside := tmp_path_factory.mktemp("outside") / "file").write_text("<cc_config/>")
    for name in ("cc_config.xml", "gui_rpc_auth.cfg", ".gui_rpc_auth.cfg.new", "log"):
        (folder.path / name).symlink_to(outside)
    os.mkfifo(folder.path / ACCOUNT.file_name)
    for read in (folder.settings, folder.accounts):
        with pytest.raises(KunturError, match="cannot read it"):
            read()
    assert folder.last_line("log", 0) == folder.last_line(ACCOUNT.file_name, 0) == ""
    assert folder.new_password() == (folder.path / "gui_rpc_auth.cfg").read_text()
    assert outside.read_text() == "<cc_config/>"


def test_only_a_socket_is_taken_for_the_clients(folder, monkeypatch):
    monkeypatch.chdir(folder.path)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("other")
    os.symlink("other", "boinc_socket")
    with pytest.raises(OSError, match="not a plain file"), folder.socket_path():
        pass
    os.replace("other", "boinc_socket")
    with folder.socket_path() as path:
        assert os.path.samefile(path, "boinc_socket")


def test_the_last_line_of_a_log_is_news_only(folder):
    (folder.path / "log").write_text("old\nlast\n")
    assert (folder.last_line("log", 0), folder.last_line("log", folder.size_of("log"))) == (
        "last",
        "",
    )


def test_one_claim_at_a_time(tmp_path):
    tmp_path.chmod(0o755)
    with ClientFolder(tmp_path) as second:
        with ClientFolder(tmp_path) as first:
            first.claim()
            with pytest.raises(KunturError, match="in use by another startd"):
                second.claim()
        second.claim()
    assert stat.S_IMODE(tmp_path.stat().st_mode) == 0o700
