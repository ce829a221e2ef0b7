"""The files and commands that docs/guide.md shows."""

import re
from pathlib import Path

TEXT = (Path(__file__).parents[2] / "docs/guide.md").read_text()

# A block is a file if the sentence before it ends with the file's name.
FILES = dict(re.findall(r"`([\w.]+)`:\n\n```\w*\n(.*?)^```", TEXT, re.DOTALL | re.MULTILINE))

# Each command of the console blocks, with what it prints.
COMMANDS = [
    step
    for block in re.findall(r"```console\n(.*?)```", TEXT, re.DOTALL)
    for step in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", block, re.MULTILINE)
]


def write_files(folder):
    for name, text in FILES.items():
        (folder / name).write_text(text)
