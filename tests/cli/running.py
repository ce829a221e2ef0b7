"""Running the command in this process, which is much quicker than starting one."""

import io
import shlex
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest.mock import patch

from kuntur._cli.main import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def kuntur(line, stdin=b""):
    with (
        redirect_stdout(io.StringIO()) as out,
        redirect_stderr(io.StringIO()) as err,
        patch("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin))),
    ):
        status = main(shlex.split(line))
    return Outcome(status, out.getvalue(), err.getvalue())
