import json
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import pools
from benchmarks.errors import BenchmarkError
from benchmarks.event_log import EventLog
from benchmarks.workloads import WORKLOADS
from benchmarks.workloads.jobs import TRUE

CHECKOUT = Path(__file__).parents[2]


def terminated(job, how="(1) Normal termination (return value 0)"):
    return f"005 (001.{job:03}.000) 2026-12-25 06:10:00 Job terminated.\n\t{how}\n...\n"


def test_an_event_counts_once_it_is_whole(tmp_path):
    path = tmp_path / "log"
    log = EventLog(path)
    assert log.read() == 0
    text = terminated(0) + terminated(1)
    for length in range(len(text) + 1):
        path.write_text(text[:length])
        log.read()
        assert len(log.succeeded) == length // len(terminated(0))


@pytest.mark.parametrize(
    "text",
    [
        terminated(0, "(1) Normal termination (return value 1)"),
        terminated(0, "(0) Abnormal termination (signal 9)"),
        terminated(0) * 2,
        "012 (001.000.000) 2026-12-25 06:10:00 Job was held.\n...\n",
    ],
)
def test_only_one_clean_exit_is_a_success(tmp_path, text):
    (tmp_path / "log").write_text(text)
    with pytest.raises(BenchmarkError):
        EventLog(tmp_path / "log").read()


def test_failed_work_gives_no_figure():
    with pools.running(pools.kuntur()) as pool:
        with pytest.raises(BenchmarkError, match="return value 1"):
            pool.time_jobs(pool.new_folder(), TRUE.replace("/bin/true", "/bin/false"), 1)
        with pytest.raises(BenchmarkError, match="condor_submit failed"):
            pool.time_jobs(pool.new_folder(), "executable = missing", 1)


@pytest.mark.real
def test_without_htcondor_kuntur_is_measured_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("HTCONDOR_PEER_ROOT", str(tmp_path / "nothing"))
    names = ["transfer", "latency", "queue", "ads"]
    options = [
        "--only",
        *names,
        "--rounds",
        "1",
        "--scale",
        "0.01",
        "--json",
        tmp_path / "out.json",
    ]
    printed = subprocess.check_output(
        [sys.executable, "-m", "benchmarks.compare", *options], cwd=CHECKOUT, text=True
    )
    assert "Kuntur is measured alone" in printed
    figures = json.loads((tmp_path / "out.json").read_text())["figures"]
    for name in names:
        for key in WORKLOADS[name].rows:
            assert list(figures[f"{name}.{key}"]["median"]) == ["Kuntur"]
