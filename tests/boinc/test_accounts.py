import pytest

from kuntur._boinc.accounts import Account, account_key, project_url, without_keys
from kuntur._boinc.arguments import sort_arguments
from kuntur._errors import KunturError


@pytest.mark.parametrize(
    ("typed", "url", "file_name"),
    [
        (" HTTP://127.0.0.1:80 ", "http://127.0.0.1:80/", "account_127.0.0.1_80.xml"),
        ("A.example//At~Home", "https://a.example/At~Home/", "account_a.example_At_Home.xml"),
        ("http://localhost/../..", "http://localhost/../../", "account_localhost_.._...xml"),
    ],
)
def test_a_url_is_made_canonical_and_names_its_file(typed, url, file_name):
    assert project_url(typed) == url
    assert Account(url, "key").file_name == file_name


@pytest.mark.parametrize(
    "typed",
    [
        "secret",
        "ftp://secret.example",
        "http://u:secret@a.example",
        "a.example/?k=secret",
        "a." * 101,
    ],
)
def test_a_bad_url_is_refused_and_not_quoted(typed):
    with pytest.raises(KunturError, match="not a plain http") as refusal:
        project_url(typed)
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize("typed", ["", "secret word", "<secret>", "secret" * 40])
def test_a_bad_key_is_refused_and_not_quoted(typed):
    with pytest.raises(KunturError, match="the account key is") as refusal:
        account_key(typed)
    assert "secret" not in str(refusal.value)


def test_a_key_is_kept_out_of_text():
    account = Account("http://a.example/", account_key(" 12_secret\r\n"))
    assert "secret" not in repr(account)
    assert without_keys("bad 12_secret!", [account, Account("", "")]) == "bad (account key)!"


def test_arguments_are_sorted():
    words = "--dir /x -Daemon --attach_project a.example secret --start_delay 5 dir"
    assert sort_arguments(words.split()) == (
        ["--start_delay", "5", "dir"],
        [Account("https://a.example/", "secret")],
        ["--dir", "--daemon"],
    )


@pytest.mark.parametrize("rest", ["", "a.example", "a.example --daemon"])
def test_attaching_needs_a_key(rest):
    with pytest.raises(KunturError, match="no account key"):
        sort_arguments(["--attach_project", *rest.split()])


@pytest.mark.parametrize(
    "words",
    [
        "--attach_project=a.example secret",
        "--project_attach a.example secret",
        f"--atach_project a.example 12_{'5ec2e7' * 6}",
    ],
)
def test_a_mistyped_attach_keeps_its_key_off_the_command_line(words):
    with pytest.raises(KunturError, match="key would be on the client's command line") as raised:
        sort_arguments(words.split())
    assert words.split()[-1] not in str(raised.value)
