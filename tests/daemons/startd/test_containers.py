import pytest

from kuntur._execute.containers.order import gist


@pytest.mark.parametrize(
    ("complaint", "expected"),
    [
        (b"\x1b[91mERROR  : no capability\n\x1b[0m", "ERROR : no capability"),
        (b"1\n2\n3\n\xff\n", "2 3 \ufffd"),
        (b"\n", "no reason given"),
    ],
)
def test_a_runtimes_complaint_becomes_one_plain_line(complaint, expected):
    assert gist(complaint) == expected
