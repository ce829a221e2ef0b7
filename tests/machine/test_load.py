import os
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest

from kuntur._machine import load


def simulate(monkeypatch, owner, jobs, *, period=5.05, phase=0, short_jobs=False):
    """Run a kernel for five minutes. Yield the owner's load, as it is and as it is measured."""
    now = cpu_seconds = owners = ours = 0

    def measure(pid):
        return load._Usage(pid, now, cpu_seconds, 0 if short_jobs else jobs(now))

    monkeypatch.setattr(load, "_measure", measure)
    monkeypatch.setattr(load, "time", SimpleNamespace(monotonic=lambda: now))
    monkeypatch.setattr(os, "getloadavg", lambda: (owners + ours, 0, 0))
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    probe = load.Load()
    for step in range(6000):
        now = step / 20
        cpu_seconds += min(jobs(now), 64) / 20
        if step % 100 == phase * 20:
            owners += (owner(now) - owners) * 164 / 2048
            ours += (jobs(now) - ours) * 164 / 2048
        if step % round(period * 20) == 0:
            total, share = probe.sample(1)
            yield owners, total - share


@pytest.mark.parametrize("period", [0.2, 5, 5.05, 5.5])
@pytest.mark.parametrize("phase", [0, 1, 3, 4])
@pytest.mark.parametrize("count", [1, 64, 200])
def test_jobs_that_start_and_end_do_not_look_like_the_owner(period, phase, count, monkeypatch):
    def owner(now):
        return 60 < now < 220

    def jobs(now):
        return count * (12 < now < 152)

    for real, measured in simulate(monkeypatch, owner, jobs, period=period, phase=phase):
        assert measured == pytest.approx(real, abs=0.15)


def test_jobs_too_short_to_be_seen_are_ours(monkeypatch):
    *_, last = simulate(monkeypatch, lambda now: 1, lambda now: 8, short_jobs=True)
    assert last == pytest.approx((1, 1), abs=0.05)


def test_real_processes_count_while_they_run_and_once_reaped():
    spin = "import time\nwhile time.process_time() < 0.2: pass\nprint(flush=True)\nwhile True: pass"
    script = '"$0" -c "$1" & read line; kill $!; wait; echo; read line'
    with subprocess.Popen(
        ["sh", "-c", script, sys.executable, spin],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
        start_new_session=True,
    ) as launcher:
        try:
            launcher.stdout.readline()
            running = load._measure(launcher.pid)
            launcher.stdin.write(b"\n")
            launcher.stdout.readline()
            reaped = load._measure(launcher.pid)
        finally:
            os.killpg(launcher.pid, signal.SIGKILL)
    assert (running.active_threads, reaped.active_threads) == (1, 0)
    assert reaped.cpu_seconds >= 0.15 and running.cpu_seconds >= 0.15
    assert load._measure(launcher.pid).cpu_seconds == 0


def test_without_a_launcher_nothing_is_ours(monkeypatch):
    monkeypatch.setattr(os, "getloadavg", iter([(1.5, 0, 0), (2.5, 0, 0)]).__next__)
    probe = load.Load()
    assert [probe.sample(None), probe.sample(None)] == [(1.5, 0), (2.5, 0)]


def test_a_rising_owners_load_is_not_taken_for_ours(monkeypatch):
    for real, measured in simulate(monkeypatch, lambda now: now // 5, lambda now: 4 * (now > 2)):
        assert measured == pytest.approx(real, abs=0.35)
