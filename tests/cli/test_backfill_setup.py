import codecs
import os
import pwd
import re
import shlex
import stat
from unittest.mock import patch

import pytest

from kuntur._boinc.accounts import Account
from kuntur._boinc.folder import ClientFolder
from kuntur._cli.backfill import home
from kuntur._cli.main import main
from kuntur._config.knobs import StartdSettings
from kuntur._config.values import fill
from kuntur._pool.directory import PoolDirectory
from kuntur._pool.setup import prepare_pool
from tests.cli.boinc import IS_ROOT, data_folder, open_folder
from tests.cli.running import kuntur
from tests.integration.pools import running_pool, wait_for, write_script

URL, KEY = "http://127.0.0.1:9/", "0123456789abcdef"


class Site:
    def __init__(self, folder):
        self.folder = folder
        self.pool = PoolDirectory(folder / "my $pool")
        self.file = self.pool.path / "config.d/50-backfill.conf"

    def setup(self, *words, url=URL, stdin=None):
        words = ["--project", url, "--dir", self.pool.path, *words]
        stdin = KEY.encode() if stdin is None else stdin
        outcome = kuntur(f"backfill setup {shlex.join(map(str, words))}", stdin)
        assert KEY not in outcome.out + outcome.err
        return outcome

    def configure(self, name, text):
        self.file.parent.mkdir(parents=True, exist_ok=True)
        self.file.with_name(name).write_text(text)

    @property
    def settings(self):
        return fill(StartdSettings, self.pool.read_config({}, "STARTD"))

    @property
    def accounts(self):
        with ClientFolder(self.settings.boinc_initialdir) as folder:
            return folder.accounts()


@pytest.fixture
def site(monkeypatch):
    with open_folder() as folder:
        monkeypatch.setenv("PATH", str(folder))
        monkeypatch.setattr(home, "ROOTS_PARENT", folder / "var/lib")
        yield Site(folder)


def test_before_the_first_start(site):
    umask = os.umask(0o077)
    try:
        status, out, err = site.setup()
    finally:
        os.umask(umask)
    assert (status, err) == (0, "")
    assert f"kuntur up --detach --dir '{site.pool.path}'" in out
    assert prepare_pool(site.pool, None, {}) == []
    settings = site.settings
    assert (settings.enable_backfill, settings.start_backfill) == (True, "true")
    assert settings.boinc_executable == site.folder / "boinc"
    assert site.accounts == [Account(URL, KEY)]
    data = settings.boinc_initialdir
    assert data.parent == (site.folder / "var/lib" if IS_ROOT else site.pool.path)
    assert settings.boinc_owner in (("boinc", "nobody") if IS_ROOT else (None,))
    owner = pwd.getpwnam(settings.boinc_owner).pw_uid if IS_ROOT else os.geteuid()
    found = [each.stat() for each in (data, *data.iterdir())]
    assert [(each.st_uid, stat.S_IMODE(each.st_mode)) for each in found] == [
        (owner, 0o700),
        (owner, 0o600),
    ]
    assert KEY not in site.file.read_text()


def test_again_it_adds_a_project_or_replaces_a_key_and_keeps_edits(site):
    site.setup()
    edited = site.file.read_text().replace("START_BACKFILL = true", "start_backfill = Cpus > 1")
    site.file.write_bytes(edited := edited.replace("\n", "\r\n").encode("utf-8-sig"))
    for url, key in (
        ("http://127.0.0.1:7/a", codecs.BOM_UTF8 + b" first \r\nmore\r\n"),
        ("HTTP://127.0.0.1:9", "second\r\n".encode("utf-16")),
    ):
        assert site.setup(url=url, stdin=key).status == 0
    assert site.accounts == [Account("http://127.0.0.1:7/a/", "first"), Account(URL, "second")]
    assert site.file.read_bytes() == edited


def test_what_is_already_configured_is_kept(site):
    data = data_folder(site.folder / "mine")
    (extra := site.folder / "extra.conf").write_text(
        f"NUM_CPUS = 7\nENABLE_BACKFILL = false\nSTART_BACKFILL = Cpus > 2\nBOINC_InitialDir={data}"
    )
    prepare_pool(site.pool, str(extra), {})
    assert (
        "extra.conf:4: BOINC_InitialDir is already" in site.setup("--data", site.folder / "b").err
    )
    assert site.setup().status == 0
    settings = site.settings
    assert (settings.num_cpus, settings.start_backfill) == (7, "Cpus > 2")
    assert (settings.enable_backfill, settings.boinc_initialdir) == (True, data)
    assert settings.boinc_owner == ("nobody" if IS_ROOT else None)


def test_an_odd_path_survives(site):
    assert site.setup("--data", data := site.folder / "a $(b) $c#d, é").status == 0
    assert site.settings.boinc_initialdir == data


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("ENABLE_BACKFILL = false", "99.conf:1: backfill stays off, as ENABLE_BACKFILL is false"),
        ("STARTD.START_BACKFILL = FALSE", "99.conf:1: backfill stays off, as START_BACKFILL"),
        ("DAEMON_LIST = MASTER COLLECTOR", "99.conf:1: backfill stays off, as this machine runs"),
    ],
)
def test_a_file_that_overrules_it_is_named(site, text, complaint):
    site.configure("99.conf", text)
    status, _, err = site.setup()
    assert (status, complaint in err) == (1, True)
    assert site.accounts == [Account(URL, KEY)]


def test_a_pool_that_does_not_read_its_own_config_folder(site):
    (extra := site.folder / "extra.conf").write_text("LOCAL_CONFIG_DIR =")
    prepare_pool(site.pool, str(extra), {})
    assert "extra.conf:1: backfill stays off, as the pool does not read" in site.setup().err


def test_what_is_wrong_is_said_before_the_key_is_asked_for(site):
    (full := site.folder / "full").mkdir()
    (full / "thesis.tex").touch()
    (site.folder / "closed").mkdir(0o700 if IS_ROOT else 0o500)
    for words, complaint in (
        (["--data", full], "holds files that are not BOINC's"),
        (["--data", full / "thesis.tex"], "is not a folder"),
        (["--data", site.folder / "closed/a"], "is closed to it" if IS_ROOT else "can write in"),
        (["--data", site.folder / "a\nb"], "a setting cannot hold"),
        (["--data", ""], "is empty"),
        (["--user", "root"], "would run as root"),
        (["--user", "no-such-user"], "does not exist"),
    ):
        assert complaint in site.setup(*words, stdin=b"").err
    (site.folder / "boinc").rename(site.folder / "apt-get")
    assert "`sudo apt-get install boinc-client`" in site.setup(stdin=b"").err
    assert (site.file.exists(), full.stat().st_uid) == (False, os.geteuid())


def test_a_folder_with_another_users_files_is_not_taken(site):
    (data := site.folder / "theirs").mkdir()
    (data / "cc_config.xml").touch()
    (site.folder / "link").symlink_to(data)
    site.configure("10.conf", f"BOINC_InitialDir = {site.folder}/link")
    with patch.object(home, "_user", return_value=pwd.getpwnam("daemon")):
        assert "does not belong to daemon" in site.setup().err
    assert data.stat().st_uid == os.geteuid()


@pytest.mark.parametrize("stdin", [b"", b"\n", f"key: {KEY}".encode(), b"\0\1\2\0\0\0"])
def test_a_bad_key_changes_nothing(site, stdin):
    status, _, err = site.setup("--data", site.folder / "data", stdin=stdin)
    assert (status, "account key is" in err) == (1, True)
    assert not site.file.exists() and not (site.folder / "data").exists()


@pytest.mark.parametrize(
    "words", [[KEY], [f"--key={KEY}"], ["--key", KEY], [f"-k{KEY}"], ["--project", KEY]]
)
def test_a_key_on_the_command_line_is_refused_and_not_repeated(site, words):
    assert site.setup(*words).status == 1
    assert not site.pool.path.exists()


def test_a_terminal_is_asked_without_echo(site):
    with patch("sys.stdin") as stdin, patch("getpass.getpass", return_value=f" {KEY} "):
        stdin.isatty.return_value = True
        assert main(["backfill", "setup", "--project", URL, "--dir", str(site.pool.path)]) == 0
    assert site.accounts == [Account(URL, KEY)]


@pytest.mark.real
def test_a_running_pool_takes_it_up_and_reports_a_client_that_fails(site):
    write_script(site.folder / "boinc", "echo 'no such library' >&2; exit 3")
    with running_pool(site.folder, "DAEMON_LIST = MASTER COLLECTOR STARTD") as pool:
        site.pool = pool.directory
        assert "Backfill is off" in kuntur(f"backfill status --dir {pool.path}").out
        assert "The pool has taken them up" in site.setup().out
        assert site.settings.num_cpus == 4
        wait_for(lambda: "no such library" in kuntur(f"backfill status --dir {pool.path}").out)
        assert re.search(
            "backfill PROBLEM .*no such library", pool.run("doctor", check=False).stdout
        )
