"""What this machine can do at best, with no pool in the way."""

import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from benchmarks.errors import BenchmarkError
from benchmarks.pools import output
from benchmarks.workloads.workload import Figures, Reference, Row

_PYTHON = [sys.executable, "-P"]
_ECHO = [*_PYTHON, str(Path(__file__).parents[1] / "echo.py")]

_SPAWNER = """
import os, sys, time
os.sched_setaffinity(0, {int(sys.argv[1])})
started = time.monotonic()
for _ in range(int(sys.argv[2])):
    assert os.waitpid(os.posix_spawn("/bin/true", ["true"], {}), 0)[1] == 0
print(started, time.monotonic())
"""


def _spawns(count: int) -> Figures:
    def rate(cores: list[int]) -> float:
        commands = [[*_PYTHON, "-S", "-c", _SPAWNER, str(core), str(count)] for core in cores]
        spawners = [subprocess.Popen(words, stdout=subprocess.PIPE) for words in commands]
        times = [float(word) for each in spawners for word in each.communicate()[0].split()]
        if any(each.returncode for each in spawners):
            raise BenchmarkError("/bin/true could not be run")
        return count * len(cores) / (max(times) - min(times))

    cores = sorted(os.sched_getaffinity(0))
    return {"one": rate(cores[:1]), "all": rate(cores)}


def _commits(count: int) -> Figures:
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(sqlite3.connect(Path(folder, "floor.sqlite"), isolation_level=None)) as database,
    ):
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("PRAGMA synchronous = FULL")
        database.execute("CREATE TABLE rows (id INTEGER PRIMARY KEY, data BLOB)")
        started = time.monotonic()
        for _ in range(count):
            database.execute("INSERT INTO rows (data) VALUES (?)", [bytes(200)])
        return {"rate": count / (time.monotonic() - started)}


def _round_trips(count: int) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        _write_certificate(Path(folder))
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen([*_ECHO, "serve", folder], text=True, **pipes) as server:
            if not (address := server.stdout.readline().strip()):
                raise BenchmarkError("the echo server did not start")
            return json.loads(output([*_ECHO, "call", folder, address, str(count)]))


def _write_certificate(folder: Path) -> None:
    key = ec.generate_private_key(ec.SECP256R1())
    name, now, day = x509.Name.from_rfc4514_string("CN=echo"), datetime.now(UTC), timedelta(1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("echo")]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    (folder / "certificate.pem").write_bytes(certificate.public_bytes(pem))
    (folder / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    )


def _python_start(runs: int) -> Figures:
    def milliseconds(code: str) -> float:
        started = time.monotonic()
        output([*_PYTHON, "-c", code])
        return 1000 * (time.monotonic() - started)

    programs = {"bare": "pass", "grpc": "import grpc"}
    return {key: median(milliseconds(code) for _ in range(runs)) for key, code in programs.items()}


SPAWNS = Reference(
    _spawns,
    2000,
    {
        "one": Row("Spawning `/bin/true` on one core", "a second", True),
        "all": Row("Spawning `/bin/true` on every core", "a second", True),
    },
)

COMMITS = Reference(_commits, 1000, {"rate": Row("Synchronous SQLite commits", "a second", True)})

ROUND_TRIPS = Reference(
    _round_trips,
    2000,
    {
        "stream": Row("Round trips on a gRPC stream, over TLS", "a second", True),
        "unary": Row("Unary gRPC calls, over TLS", "a second", True),
    },
)

PYTHON_START = Reference(
    _python_start,
    9,
    {"bare": Row("Starting Python", "ms"), "grpc": Row("Starting Python and importing gRPC", "ms")},
)
