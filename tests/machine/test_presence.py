import os
import time
from types import SimpleNamespace

import pytest

from kuntur._machine import presence
from kuntur._machine.presence import Presence

UPTIME = 100_000


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=int(time.time()), uptime=UPTIME)

    def advance(seconds):
        clock.now += seconds
        clock.uptime += seconds

    clock.advance = advance
    monkeypatch.setattr(presence, "time", SimpleNamespace(time=lambda: clock.now))
    monkeypatch.setattr(presence, "_uptime", lambda: clock.uptime)
    return clock


@pytest.fixture
def terminal(tmp_path, clock):
    """A real one, the machine's only, that was last used an hour ago."""
    keyboard, shell = os.openpty()
    link = tmp_path / "dev/pts/0"
    link.parent.mkdir(parents=True)
    link.symlink_to(os.ttyname(shell))
    os.utime(link, (clock.now - 3600, clock.now - 3600))
    yield SimpleNamespace(keyboard=keyboard, shell=shell, link=link)
    os.close(keyboard)
    os.close(shell)


def type_in(terminal):
    os.write(terminal.keyboard, b"ls\n")
    assert os.read(terminal.shell, 10) == b"ls\n"


def test_typing_counts_and_output_does_not(terminal, tmp_path):
    machine = Presence(tmp_path)
    os.write(terminal.shell, b"output\n")
    assert os.read(terminal.keyboard, 100).startswith(b"output")
    assert 3592 <= machine.sample([])["KeyboardIdle"] < 3600
    type_in(terminal)
    assert machine.sample([]) == {"KeyboardIdle": 0}


def test_typing_that_linux_does_not_stamp_is_allowed_for(terminal, tmp_path, clock):
    machine = Presence(tmp_path)
    clock.now -= clock.now % 8
    os.utime(terminal.link, (clock.now, 0))
    idle = []
    for _ in range(4):
        idle.append(machine.sample([])["KeyboardIdle"])
        clock.advance(4)
    assert idle == [0, 0, 0, 4]


def test_a_closed_terminal_still_counts(terminal, tmp_path, clock):
    machine = Presence(tmp_path)
    idle = machine.sample([])["KeyboardIdle"]
    terminal.link.unlink()
    clock.advance(60)
    assert machine.sample([]) == {"KeyboardIdle": idle + 60}


def test_this_machines_own_terminals_are_found(terminal):
    type_in(terminal)
    assert Presence().sample([])["KeyboardIdle"] == 0


@pytest.mark.parametrize("step", [-7200, 7200])
def test_setting_the_clock_changes_nothing(step, terminal, tmp_path, clock):
    machine = Presence(tmp_path)
    before = machine.sample([])
    clock.now += step
    assert machine.sample([]) == before


def test_an_unused_console_is_idle_since_boot(tmp_path, write, clock):
    os.utime(write("dev/tty1"), (0, clock.now))
    write("dev/tty")
    write("dev/ttyUSB0")
    assert Presence(tmp_path).sample([]) == {"KeyboardIdle": UPTIME, "ConsoleIdle": UPTIME}


def test_further_console_devices(tmp_path, write, clock):
    mouse = write("dev/input/mice")
    os.utime(mouse, (clock.now - 50, 0))
    for name in ("input/mice", str(mouse)):
        idle = Presence(tmp_path).sample(["missing", name])
        assert idle == {"KeyboardIdle": 50, "ConsoleIdle": 50}


def test_nothing_is_invented(tmp_path):
    assert Presence(tmp_path).sample(["mouse"]) == {}


@pytest.fixture
def logind(tmp_path, write, monkeypatch):
    script = f'#!/bin/sh\necho "$@" >> {tmp_path}/calls\nexec /bin/cat {tmp_path}/answer\n'
    write("bin/loginctl", script).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    for name in ("seats/seat0", "sessions/2", "sessions/2.ref", "sessions/c1"):
        write(f"run/systemd/{name}")
    calls = write("calls")

    def answer(**changes):
        desktop = {"Type": "wayland", "Class": "user", "Seat": "seat0", "Active": "yes"}
        desktop |= {"IdleHint": "no", "IdleSinceHint": 0} | changes
        ssh = "\nType=tty\nClass=user\nSeat=\nActive=yes\nIdleHint=no\nIdleSinceHint=0\n"
        write("answer", "".join(f"{name}={value}\n" for name, value in desktop.items()) + ssh)

    answer()
    return SimpleNamespace(answer=answer, calls=lambda: calls.read_text().splitlines())


def test_a_desktop_is_followed_with_few_questions(logind, tmp_path, clock):
    machine = Presence(tmp_path)
    logind.answer(IdleHint="yes", IdleSinceHint=(clock.now - 600) * 10**6)
    assert machine.sample([]) == {"KeyboardIdle": 600, "ConsoleIdle": 600}
    logind.answer()
    idle = []
    for _ in range(4):
        clock.advance(5)
        idle.append(machine.sample([])["ConsoleIdle"])
    assert idle == [605, 610, 0, 0]
    assert [call.split()[-2:] for call in logind.calls()] == [["2", "c1"]] * 2


@pytest.mark.parametrize(
    "change", [{"Class": "greeter"}, {"Active": "no"}, {"Seat": ""}, {"Type": "tty"}]
)
def test_sessions_that_are_nobody_at_a_desktop(change, logind, tmp_path):
    logind.answer(**change)
    assert Presence(tmp_path).sample([]) == {}


@pytest.mark.parametrize("lost", ["answer", "bin/loginctl"])
def test_the_owner_stays_while_logind_fails(lost, logind, tmp_path, clock):
    machine = Presence(tmp_path)
    machine.sample([])
    (tmp_path / lost).unlink()
    clock.advance(60)
    assert machine.sample([])["ConsoleIdle"] == 0


def test_logind_is_not_asked_unless_it_runs(logind, tmp_path):
    (tmp_path / "run/systemd/seats/seat0").unlink()
    assert (Presence(tmp_path).sample([]), logind.calls()) == ({}, [])
