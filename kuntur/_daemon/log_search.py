"""Finding the entries about one job in a daemon's own log, and in those that it has rotated.

An entry is about a job if its `job` is the GlobalJobId, or its `match` is one of the job's.
"""

import ast
import json
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import BinaryIO

from kuntur._text import printable
from kuntur.v1.collector_pb2 import Findings, LogLine, LogSearch

MOST_BYTES = 64 << 20
MOST_LINES = 200
MOST_MATCHES = 20
LINE_CHARACTERS = 1000

# No entry that tells of a job is longer.
_CHUNK_BYTES = 1 << 18
_HEAD = re.compile(r"(\S+) (\w+) +(.*?)(?= \w+=|$)")
_FIELD = re.compile(r""" (\w+)=('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^ ]*)""")
_UNTOLD = ("timestamp", "level", "event", "job", "match", "exception")
_SENTENCES = {
    "matched": "matched with {slot}, for {submitter}",
    "evicting": "asked {slot} to evict it, for {submitter}: {because}",
    "state changed": "{slot} went from {was} to {now}: {because}",
}

Entry = dict[str, str]


def search_log(path: Path, search: LogSearch) -> Findings:
    """The latest entries, oldest first, by this host's clock. It blocks."""
    found = Findings()
    matches = set(search.matches[-MOST_MATCHES:]) - {""}
    needles = [each.encode() for each in (search.job, *matches) if each]
    lines: list[LogLine] = []
    read, oldest, is_whole = 0, b"", False
    try:
        for chunk in _backwards(path):
            for text in _lines_with(needles, chunk):
                entry = _parsed(text)
                is_ours = entry.get("job", "") == search.job != "" or entry.get("match") in matches
                if is_ours and (when := _time_of(entry)):
                    lines.append(_line(entry, when, matches))
            read, oldest = read + len(chunk), chunk or oldest
            if read >= MOST_BYTES or len(lines) > MOST_LINES:
                break
        else:
            is_whole = not os.path.exists(f"{path}.1")
    except OSError as error:
        found.gaps.append(f"its log cannot be read: {error.strerror}")
    if len(lines) > MOST_LINES:
        found.gaps.append(f"only its latest {MOST_LINES} entries are shown")
    elif not is_whole and _first_time(oldest) > search.since:
        is_long = read >= MOST_BYTES
        part = f"the {MOST_BYTES >> 20} MB that are searched" if is_long else "its oldest log"
        found.gaps.append(f"the job first ran before {part}")
    found.lines.extend(reversed(lines[:MOST_LINES]))
    return found


def _backwards(path: Path) -> Iterator[bytes]:
    """Runs of whole lines, the newest first."""
    seen = set()
    for number in count():
        with ExitStack() as opened:
            try:
                file = opened.enter_context(open(f"{path}.{number}" if number else path, "rb"))
            except FileNotFoundError:
                if number:
                    return
                continue
            # After a rotation, the next name is that of the file that was just read.
            if (inode := os.fstat(file.fileno()).st_ino) not in seen:
                seen.add(inode)
                yield from _chunks(file)


def _chunks(file: BinaryIO) -> Iterator[bytes]:
    end = file.seek(0, os.SEEK_END)
    while end:
        start = file.seek(max(0, end - _CHUNK_BYTES))
        chunk = file.read(end - start)
        cut = chunk.find(b"\n", 0, -1) + 1 if start else 0
        yield chunk[cut:]
        end = start + cut


def _lines_with(needles: list[bytes], chunk: bytes) -> list[bytes]:
    """The last first."""
    spans = set()
    for needle in needles:
        end = 0
        while (place := chunk.find(needle, end)) >= 0:
            end = chunk.find(b"\n", place) + 1 or len(chunk)
            spans.add((chunk.rfind(b"\n", 0, place) + 1, end))
    return [chunk[start:end] for start, end in sorted(spans, reverse=True)]


def _parsed(line: bytes) -> Entry:
    """In either LOG_FORMAT, which may have changed. Empty if the line is no entry."""
    text = line.decode(errors="replace").rstrip("\n")
    with suppress(ValueError, SyntaxError):
        if text.startswith("{"):
            return {name: str(value) for name, value in json.loads(text).items()}
        if head := _HEAD.match(text):
            entry = {"timestamp": head[1], "level": head[2], "event": head[3]}
            # Field by field, so that text within a value is never taken for another field.
            for name, value in _FIELD.findall(text, head.end()):
                is_quoted = value.startswith(("'", '"'))
                entry.setdefault(name, ast.literal_eval(value) if is_quoted else value)
            return entry
    return {}


def _time_of(entry: Entry) -> float:
    try:
        return datetime.fromisoformat(entry.get("timestamp", "")).timestamp()
    except ValueError:
        return 0


def _first_time(chunk: bytes) -> float:
    return next(filter(None, (_time_of(_parsed(line)) for line in chunk.split(b"\n"))), 0)


def _line(entry: Entry, when: float, matches: set[str]) -> LogLine:
    event = entry.get("event", "")
    try:
        text = _SENTENCES[event].format_map(entry)
    except KeyError:
        fields = [f"{name}: {value}" for name, value in entry.items() if name not in _UNTOLD]
        text = f"{event} ({'; '.join(fields)})" if fields else event
    match = entry["match"] if entry.get("match") in matches else ""
    return LogLine(time=when, text=printable(text)[:LINE_CHARACTERS], match=match)
