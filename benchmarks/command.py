"""What the benchmarks' commands share."""

import math
import os
import shutil
import signal
import sys
import sysconfig
from argparse import ArgumentTypeError
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

from benchmarks import pools
from benchmarks.errors import BenchmarkError
from benchmarks.pools import System


def systems(*, alone: bool) -> tuple[list[System], list[str]]:
    """What can be measured here, and what a reader of the figures should know."""
    found, notes = [pools.kuntur()], []
    if not Path(sysconfig.get_path("purelib"), "kuntur").is_dir():
        notes.append("This Kuntur is a checkout; `make` measures an installed copy.")
    if not alone:
        try:
            found.append(pools.htcondor())
        except BenchmarkError as error:
            notes.append(f"Kuntur is measured alone ({error}).")
    return found, notes


def require_boinc() -> None:
    if os.geteuid() or not shutil.which("boinc"):
        raise BenchmarkError("this needs root, and BOINC's client: apt install boinc-client")


def count(text: str) -> int:
    if not text.strip().isdecimal() or not int(text):
        raise ArgumentTypeError(f"{text} is not a whole number above 0")
    return int(text)


def positive(text: str) -> float:
    if not 0 < (number := float(text)) < math.inf:
        raise ArgumentTypeError(f"{text} is not a number above 0")
    return number


def output_file(text: str) -> Path:
    """Checked before a long run, and not after it."""
    path = Path(text)
    if path.is_dir() or not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise ArgumentTypeError(f"cannot write {text}; name a file in a folder that you can write")
    return path


def plot_file(text: str) -> Path:
    _require_matplotlib()
    return output_file(text)


def plot_folder(text: str) -> Path:
    _require_matplotlib()
    if not (os.path.isdir(text) and os.access(text, os.W_OK)):
        raise ArgumentTypeError(f"cannot write in {text}; name a folder that you can write")
    return Path(text)


def _require_matplotlib() -> None:
    if not find_spec("matplotlib"):
        raise ArgumentTypeError("plots need matplotlib: pip install matplotlib")


def run(main: Callable[[], None]) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the pool is stopped
    try:
        main()
    except BenchmarkError as error:
        sys.exit(f"The benchmark failed: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
