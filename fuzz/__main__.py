"""python -m fuzz TARGET CORPUS [libFuzzer's options]"""

import importlib
import sys
from pathlib import Path

import atheris

_LIMITS = ["-timeout=2", "-max_len=4096"]


def main() -> None:
    if len(sys.argv) < 3 or sys.argv[1] not in ("ads", "config", "submit"):
        sys.exit("usage: python -m fuzz ads|config|submit CORPUS [libFuzzer's options]")
    name, corpus, *options = sys.argv[1:]
    # The parsers import much of themselves on first use, so the hook stays in place.
    with atheris.instrument_imports(include=["kuntur"], enable_loader_override=False):
        target = importlib.import_module(f"fuzz.{name}")
        Path(corpus).mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(target.seeds()):
            Path(corpus, f"seed-{number}").write_bytes(seed)
            target.check(seed)  # so that no import counts against the time limit
        findings = f"-artifact_prefix={Path(corpus).absolute()}-"
        atheris.Setup([sys.argv[0], corpus, findings, *_LIMITS, *options], target.check)
        atheris.Fuzz()


main()
