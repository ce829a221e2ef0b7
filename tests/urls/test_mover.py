"""The mover's work, in this process and against a real server."""

import errno
import os
import ssl
import subprocess
import time
from base64 import b64encode

import pytest

from kuntur._execute.urls import network_variables
from kuntur._urls import requests, retries
from kuntur._urls.__main__ import perform
from kuntur._urls.messages import Failure, Move, Setup
from tests.urls.server import serving

SETUP = Setup([], {}, tries=3, stall_seconds=30, most_bytes=None, draft=".draft")
DATA = os.urandom(300_000)


@pytest.fixture(autouse=True)
def _no_waits_or_proxies(monkeypatch):
    monkeypatch.setattr(retries, "_FIRST_WAIT", 0)
    monkeypatch.setattr(requests, "getproxies", dict)


@pytest.fixture
def server():
    with serving() as server:
        server.files["/x"] = DATA
        yield server


@pytest.fixture
def here(tmp_path):
    return tmp_path / "x"


def get(url, path, known="", **changes):
    return perform(Move(url, str(path), known=known), SETUP._replace(**changes))


def put(url, path):
    return perform(Move(url, str(path), is_upload=True), SETUP)


CUT_OFF = [
    b"HTTP/1.1 200 OK\r\nServer: x\r\n",
    b"HTTP/1.1 200 OK\r\nContent-Le",
    b"HTTP/1.1 200 OK\r\nContent-Length: 9, 8\r\n\r\nab",
    b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n",
]


@pytest.mark.parametrize("fault", ["drop", "cut", "stall", 503, 429, *CUT_OFF])
def test_trouble_that_may_pass_is_outlasted(server, here, fault):
    server.faults["/x"].append(fault)
    moved = get(f"{server.url}/x", here, stall_seconds=0.3 if fault == "stall" else 30, tries=9)
    assert (moved.problem, here.read_bytes()) == ("", DATA)


@pytest.mark.parametrize("first", [b"", b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n"])
def test_an_answer_may_come_after_a_hint_and_end_with_its_connection(server, here, first):
    server.faults["/x"].append(first + b"HTTP/1.0 200 OK\r\n\r\nwhole")
    assert (get(f"{server.url}/x", here).problem, here.read_bytes()) == ("", b"whole")


def test_a_download_goes_on_from_where_it_was_cut_for_as_long_as_it_gets_further(server, here):
    server.faults["/x"] += ["cut"] * 5
    assert get(f"{server.url}/x", here).bytes == server.sent["/x"] == len(DATA)
    assert here.read_bytes() == DATA


def test_one_with_no_version_starts_again_and_is_never_taken_for_whole(server, here):
    server.headers["/x"] = {"ETag": 'W/"weak"'}
    server.faults["/x"] += ["cut"] * 4
    assert get(f"{server.url}/x", here).problem == "the server hung up part way, after 3 tries"
    assert (get(f"{server.url}/x", here).version, here.read_bytes()) == ("", DATA)


def test_waits_double_and_heed_the_server():
    failures = [
        Failure("busy", errno.EBUSY, may_pass=True, wait=wait) for wait in (0, 0, 0, 30, 999)
    ]

    def attempt():
        raise failures.pop(0) if failures else ConnectionResetError(errno.ECONNRESET, "reset")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(retries, "_FIRST_WAIT", 1)
        moved = retries.with_retries(attempt, 6, sleep=(waits := []).append)
    assert waits == pytest.approx([1, 2, 4, 30, 60], rel=0.25)
    assert (moved.problem, moved.number) == ("reset, after 6 tries", errno.ECONNRESET)


def test_a_refusal_is_not_tried_again(server, here):
    assert get(f"{server.url}/y", here).number == errno.ENOENT
    assert len(server.requests) == 1


@pytest.mark.parametrize("is_dated", [False, True])
def test_a_known_version_is_fetched_only_if_it_has_changed(server, here, is_dated):
    if is_dated:
        server.date("/x", 2000)
    version = get(f"{server.url}/x", here).version
    assert get(f"{server.url}/x", here, version).is_unchanged
    assert server.sent["/x"] == len(DATA)
    server.files["/x"] = DATA[::-1]
    if is_dated:
        server.date("/x", 1000)
    assert get(f"{server.url}/x", here, version).version not in ("", version)
    assert here.read_bytes() == DATA[::-1]


def test_what_could_change_unnoticed_or_must_not_be_stored_has_no_version(server, here):
    server.date("/x", time.time() + 1000)
    assert get(f"{server.url}/x", here).version == ""
    server.headers["/x"] = {"ETag": '"a"', "Cache-Control": "private, no-store"}
    assert get(f"{server.url}/x", here).version == ""


def test_a_tag_counts_only_where_a_redirect_first_led(server, here):
    server.files["/y"] = b"other"
    server.headers = {"/x": {"ETag": '"1"'}, "/y": {"ETag": '"1"'}}
    server.faults["/latest"] += [(302, {"Location": to}) for to in ("/x", "/y", "/y")]
    get(f"{server.url}/latest", here, get(f"{server.url}/latest", here).version)
    assert here.read_bytes() == b"other"


def test_a_login_follows_no_redirect_to_another_server(server, here):
    with serving() as first:
        first.faults["/a"].append((301, {"Location": "b"}))
        first.faults["/b"].append((307, {"Location": f"{server.url}/x"}))
        assert get(first.url.replace("//", "//ada:p%40ss@") + "/a", here).bytes == len(DATA)
    logins = [each.headers.get("Authorization") for each in first.requests + server.requests]
    assert logins == [f"Basic {b64encode(b'ada:p@ss').decode()}"] * 2 + [None]


def test_redirects_have_an_end(server, here):
    server.faults["/x"] += [(302, {"Location": "/x"})] * 20
    assert get(f"{server.url}/x", here).number == errno.ELOOP


def test_an_upload_follows_a_redirect_and_hears_an_early_refusal(server, here):
    here.write_bytes(DATA * 30)
    server.faults["/a"] += [(307, {"Location": "/b"}), 403]
    assert put(f"{server.url}/a", here).bytes == len(server.files["/b"]) == len(DATA) * 30
    assert put(f"{server.url}/a", here).problem == "the server answered 403 Forbidden"


def test_an_upload_that_the_server_did_not_take_is_no_success(server, here):
    here.write_bytes(DATA * 30)
    server.faults["/a"] += [200, (303, {"Location": "/x"})]
    assert put(f"{server.url}/a", here).problem.startswith("the server answered 303 See Other")


def test_a_download_keeps_to_the_jobs_disk_limit(server, here):
    assert get(f"{server.url}/x", here, most_bytes=1000).number == errno.EDQUOT
    assert not here.read_bytes()


def test_a_proxy_is_asked_for_the_whole_url(server, here, monkeypatch):
    with serving() as proxy:
        monkeypatch.setattr(requests, "getproxies", lambda: {"http": proxy.url})
        monkeypatch.setattr(requests, "proxy_bypass", lambda _host: False)
        monkeypatch.setattr(requests, "_LOOPBACK", ())
        proxy.files[f"{server.url}/x"] = b"by proxy"
        get(f"{server.url}/x", here)
    assert (here.read_bytes(), server.requests) == (b"by proxy", [])


def test_a_proxy_may_be_spelled_either_way():
    given = {"HTTP_PROXY": "a", "no_proxy": "b", "NO_PROXY": "c", "SSL_CERT_DIR": "d", "HOME": "e"}
    assert network_variables(given) == {"http_proxy": "a", "no_proxy": "b", "SSL_CERT_DIR": "d"}


def test_a_file_url_keeps_its_mode_and_takes_only_files(here, tmp_path):
    (tmp_path / "a b").write_text("text")
    (tmp_path / "a b").chmod(0o750)
    os.mkfifo(tmp_path / "fifo")
    assert get(f"file://{tmp_path}/a%20b", here).bytes == 4
    assert put(f"file://{tmp_path}/new/c", here).bytes == 4
    assert [each.stat().st_mode & 0o777 for each in (tmp_path / "new").iterdir()] == [0o750]
    assert put(f"file://{tmp_path}/fifo", here).number == errno.EEXIST
    assert get(f"file://{tmp_path}/fifo", here).problem == "it is not a file"


def test_https_needs_a_trusted_certificate_and_never_falls_to_http(
    server, here, tmp_path, monkeypatch
):
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    make = "req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *make.split(), "-keyout", key, "-out", certificate], check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    monkeypatch.setattr(requests, "_tls", requests._tls.__wrapped__)
    with serving(tls) as secure:
        secure.files["/x"] = DATA
        assert "certificate is not trusted" in get(f"{secure.url}/x", here).problem
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert get(f"{secure.url}/x", here).bytes == put(f"{secure.url}/y", here).bytes
        assert secure.files["/y"] == DATA
        secure.faults["/x"].append((302, {"Location": f"{server.url}/x"}))
        assert "from https to http is not followed" in get(f"{secure.url}/x", here).problem
