import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kuntur import _text
from kuntur._errors import KunturError
from kuntur._text import decode, excerpt, printable, read_text

TEXT = "name = año 数\n\nqueue\n"


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r", "\r\r\n"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
)
def test_every_way_of_saving_gives_the_same_text(encoding, line_end):
    assert decode(TEXT.replace("\n", line_end).encode(encoding)) == TEXT


def test_joined_files_lose_their_marks():
    assert decode(b"\xef\xbb\xbfa\r\n\xef\xbb\xbfb\r\n\x1a") == "a\nb\n"


def test_other_bytes_survive_as_file_names():
    assert os.fsencode(decode(b"caf\xe9")) == b"caf\xe9"


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("absent", "does not exist"),
        ("binary/below", "does not exist"),
        ("nul\0", "does not exist"),
        ("", "is a folder"),
        ("binary", "is not text"),
        ("cut", "is not text"),
        ("loop", "cannot be read"),
    ],
)
def test_a_file_that_cannot_be_read_is_named(tmp_path, name, cause):
    (tmp_path / "binary").write_bytes(b"\x7fELF\2\1\1\0\0\0\0\0\0\0\0\0")
    (tmp_path / "cut").write_bytes("text".encode("utf-16")[:-1])
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(KunturError, match=f"the submit file {cause}") as caught:
        read_text(tmp_path / name, "submit file")
    assert caught.value.place.file.startswith(str(tmp_path))


def test_an_endless_file_is_refused(monkeypatch):
    monkeypatch.setattr(_text, "MAX_FILE_BYTES", 2 << 20)
    with pytest.raises(KunturError, match="larger than 2 MB"):
        read_text("/dev/zero", "submit file")


def test_a_pipe_can_be_read():
    reading, writing = os.pipe()
    with open(reading, "rb"):
        with open(writing, "wb") as pipe:
            pipe.write(b"queue\r\n")
        assert read_text(f"/dev/fd/{reading}", "submit file") == "queue\n"


def test_printable_escapes_only_what_is_unsafe():
    assert printable("año\\ \x1b[2J\n\x9b\u202e\udce9") == r"año\ \x1b[2J\n\x9b\u202e\xe9"


@given(st.text(st.characters()))
def test_printable_text_is_printable(text):
    assert printable(text).isprintable()


def test_an_excerpt_is_short():
    assert excerpt("a\tbcdef", 3) == r"'a\tb...'"
