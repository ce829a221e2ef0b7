import asyncio

import pytest
from structlog.testing import capture_logs

from kuntur._config.reader import read_config
from kuntur._daemon.waiting import off_loop
from kuntur._processes import is_alive, sweep, tag_for
from kuntur.daemons.startd.cron import Cron
from kuntur.daemons.startd.cron_output import Fault, Output

# A child, and a daemon that has left the session and lost its parent.
FAMILY = """
sleep 600 & echo $! >> pids
(setsid sh -c 'echo $$ >> pids; touch left; exec sleep 600' &)
echo $$ >> pids
until [ -e left ]; do sleep 0.01; done
"""


class Bench:
    def __init__(self, folder):
        self.folder = folder
        self.tag = tag_for(folder, "startd")
        self.seen = []
        self.cron = Cron(lambda: self.seen.append(self.cron.attributes()), self.tag)
        self.task = asyncio.create_task(self.cron.run())
        self.knobs = {}

    def add(self, name, body, **knobs):
        path = self.folder / f"{name} script"
        path.write_text(f"#!/bin/sh\n{body}\n")
        path.chmod(0o755)
        self.knobs[name] = {"executable": path, "cwd": self.folder, "period": "1h"} | knobs
        self.configure()

    def configure(self):
        variables = {
            f"_CONDOR_STARTD_CRON_{name}_{suffix}": str(value)
            for name, knobs in self.knobs.items()
            for suffix, value in knobs.items()
        }
        variables["_CONDOR_STARTD_CRON_JOBLIST"] = " ".join(self.knobs)
        self.cron.configure(read_config(None, variables))

    def lines(self, name):
        path = self.folder / name
        return path.read_text().split() if path.exists() else []

    def alive(self):
        return [pid for pid in self.lines("pids") if is_alive(int(pid))]

    async def until(self, condition):
        async with asyncio.timeout(30):
            while not condition():
                assert not self.task.done()
                await asyncio.sleep(0.01)

    async def has(self, **attributes):
        await self.until(lambda: self.cron.attributes() == attributes)

    async def error(self):
        await self.until(lambda: "CronError_a" in self.cron.attributes())
        [error] = self.cron.attributes().values()
        return error

    async def stop(self):
        self.task.cancel()
        await asyncio.wait([self.task])
        assert self.task.cancelled()


@pytest.fixture
async def bench(tmp_path):
    bench = Bench(tmp_path)
    yield bench
    await bench.stop()
    sweep(bench.tag)


async def test_a_script_gets_its_knobs_and_not_the_daemons_variables(bench, monkeypatch):
    monkeypatch.setenv("MALLOC_TRIM_THRESHOLD_", "16777216")
    body = r"""env > env; printf '# note\r\n\r\nSum=1+2\r\nWords = "%s|%s"' "$2" "$WHO" """
    bench.add("a", body, args="\"x 'y $z'\"", env='"WHO=ada"', prefix="My")
    await bench.has(MySum="1 + 2", MyWords='"y $z|ada"')
    assert not [line for line in bench.lines("env") if line.startswith("MALLOC_TRIM")]


async def test_each_publication_replaces_the_last(bench):
    body = "printf 'A=1\nB=1\n-\nA=1\nB=1\n-\nB=2\n- tag\nC=3\n'; exec sleep 600"
    bench.add("a", body, mode="waitforexit")
    await bench.has(B="2")
    assert bench.seen == [{"A": "1", "B": "1"}, {"B": "2"}]


@pytest.mark.parametrize("mode", ["Periodic", "WaitForExit"])
async def test_a_fault_withdraws_is_logged_once_and_is_retried(bench, mode):
    body = 'if [ -e bad ]; then echo x >> runs; echo "no disk $$" >&2; exit 3; fi; echo A=1'
    with capture_logs() as logs:
        bench.add("a", body, period="0.02s", mode=mode)
        await bench.has(A="1")
        (bench.folder / "bad").touch()
        assert "exited with code 3: 'no disk" in await bench.error()
        await bench.until(lambda: len(bench.lines("runs")) > 2)
        (bench.folder / "bad").unlink()
        await bench.has(A="1")
    assert [entry["script"] for entry in logs if entry["log_level"] == "warning"] == ["a"]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("echo hello; wait", "not Name = expression: 'hello'"),
        ("echo 'A = 1 +'; wait", "bad expression"),
        ("echo SlotID = 1; wait", "every slot"),
        (r"printf 'A = \377\n'; wait", "not UTF-8"),
        ("yes", "printed"),
        ("yes ''", "too fast"),
        ("yes -", "too fast"),
        ("yes >&2", "too fast"),
        ("cat /dev/zero", "64 KB"),
        ("echo A=1; kill -9 $$", "signal 9"),
    ],
)
async def test_a_bad_script_is_ended_with_all_its_processes(bench, body, message):
    bench.add("a", FAMILY + body)
    assert message in await bench.error()
    await bench.until(lambda: not bench.alive())
    assert len(bench.lines("pids")) == 3


@pytest.mark.parametrize(
    "knobs",
    [{"timeout": 0.2}, {"kill": True, "period": 0.2}, {"mode": "WaitForExit", "timeout": 0.2}],
)
async def test_a_hung_script_is_ended(bench, knobs):
    bench.add("a", "echo $$ >> pids; exec sleep 600", **knobs)
    assert await bench.error() == '"hung for 0.2 s"'
    first = bench.lines("pids")[:1]
    await bench.until(lambda: not set(first) & set(bench.alive()))


async def test_what_a_good_script_leaves_is_ended_and_other_scripts_are_not(bench):
    bench.add("b", "echo $$ > b; echo B=1; echo -; exec sleep 600", mode="WaitForExit")
    await bench.has(B="1")
    bench.add("a", FAMILY + "echo A=1")
    await bench.has(A="1", B="1")
    await bench.until(lambda: not bench.alive())
    assert is_alive(int(bench.lines("b")[0]))


@pytest.mark.parametrize("knob", ["executable", "cwd"])
async def test_a_file_that_has_gone_is_a_fault(bench, knob):
    bench.add("a", "", **{knob: "/no/such/file"})
    assert "/no/such/file" in await bench.error()


async def test_reconfig_disturbs_only_what_changed(bench):
    counter = "echo x >> {0}; echo {0} = $(wc -l < {0})"
    bench.add("a", FAMILY + "echo A=$1; echo -; wait", mode="WaitForExit", args="1")
    bench.add("b", counter.format("Once"), mode="OneShot")
    bench.add("c", counter.format("Again"), mode="OneShot", reconfig_rerun=True)
    await bench.has(A="1", Once="1", Again="1")
    bench.configure()
    await bench.has(A="1", Once="1", Again="2")
    first = bench.alive()
    assert len(first) == len(bench.lines("pids")) == 3
    bench.knobs["a"]["args"] = "2"
    del bench.knobs["c"]
    bench.configure()
    assert bench.cron.attributes() == {"Once": "1"}
    await bench.has(A="2", Once="1")
    assert not set(first) & set(bench.alive())


@pytest.mark.parametrize("end", ["cancel", "sweep"])
async def test_no_script_outlives_the_startd(bench, end):
    bench.add("a", FAMILY + "echo A=1; echo -; wait")
    await bench.has(A="1")
    assert len(bench.alive()) == 3
    await (bench.stop() if end == "cancel" else off_loop(sweep, bench.tag))
    assert bench.alive() == []


def test_a_steady_script_never_reaches_the_rate_limit():
    publications = []
    output = Output("", publications.append)
    for tick in range(2000):
        output.stdout(b"A = 1\n-\n", now=tick / 20)
    assert publications == [{"A": "1"}] * 2000
    with pytest.raises(Fault, match="500 publications in 10 s"):
        output.stdout(b"-\n" * 501, now=100)
