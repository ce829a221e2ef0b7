"""The files and commands that the guides show."""

import re
import subprocess
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"
TEXT = (DOCS / "guide.md").read_text()

# A block is a file if the sentence before it ends with the file's name.
FILES = dict(re.findall(r"`([\w.]+)`:\n\n```\w*\n(.*?)^```", TEXT, re.DOTALL | re.MULTILINE))


def commands_in(text):
    """Each command of the console blocks, with what it prints."""
    return [
        step
        for block in re.findall(r"```console\n(.*?)```", text, re.DOTALL)
        for step in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE)
    ]


COMMANDS = commands_in(TEXT)


def write_files(folder):
    for name, text in FILES.items():
        (folder / name).write_text(text)


def typed(command, pool, folder):
    """What a line prints in a shell that has the pool selected."""
    done = subprocess.run(
        command, shell=True, cwd=folder, env=pool.environment, capture_output=True, text=True
    )
    assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout
