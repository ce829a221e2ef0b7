"""Pilots on real Slurm, for an ordinary user who also runs the pool."""

import re
import signal
import time

import pytest

from tests.integration.pools import wait_for
from tests.integration.shared import ON_LOOPBACK
from tests.integration.slurm import USER, slurm_cluster

pytestmark = pytest.mark.real

KUNTUR = "/usr/bin/python3", "-P", "-m", "kuntur"
JOBS = """\
executable = /bin/sh
arguments = "-c 'touch {home}/ran-$(Process); until test -e {home}/go; do sleep 0.1; done'"
transfer_executable = false
request_memory = 200
log = jobs.log
queue 6
request_cpus = 64
queue
"""


def test_pilots_come_for_jobs_and_then_leave():
    with slurm_cluster() as cluster:
        home = cluster.home

        def kuntur(*words, **options):
            return cluster.run(*KUNTUR, *words, **options)

        def pilots(form="%A"):
            return cluster.run("env", "SLURM_TIME_FORMAT=%s", "squeue", "-h", "-o", form).split()

        def events(number):
            return len(re.findall(f"^{number:03} ", (home / "jobs.log").read_text(), re.MULTILINE))

        no_startd = "DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD\n"
        (home / "pool.conf").write_text(ON_LOOPBACK + no_startd)
        (home / "pilot's $x.conf").write_text('Site = "here"\nSTARTD_ATTRS = Site\nNUM_CPUS = 9\n')
        (home / "jobs.sub").write_text(JOBS.format(home=home))
        cluster.run("chown", "-R", USER.pw_name, home, as_user=False)
        cluster.spawn("pool", [*KUNTUR, "up", "--shared", "--config", "pool.conf"])
        wait_for(lambda: cluster.output("pool"), "the pool")
        listeners = cluster.listeners()
        kuntur("submit", "jobs.sub")

        # Slurm gives twice the cores that are asked for, and at most 30 minutes.
        words = [*KUNTUR, "glidein", "slurm", "--max", 2, "--memory", "1GB", "--time", "2h"]
        words += ["--idle", "5s", "--config", "pilot's $x.conf", "--", "--time-min=10"]
        first = cluster.spawn("first", words)
        wait_for(lambda: len([*home.glob("ran-*")]) == 4, "four jobs to run")
        shown = "SlurmJobId TotalCpus TotalMemory TotalGPUs OnlyUser Site TimeToLive+time()"
        slots = kuntur("status", "-constraint", "PartitionableSlot", "-af", *shown.split())
        ends = dict(each.split("=") for each in pilots("%A=%e"))
        assert sorted(slots.splitlines()) == [
            f"{pilot} 2 1024 0 {USER.pw_name} here {int(ends[pilot]) - 30}" for pilot in "12"
        ]
        assert max(map(int, ends.values())) <= time.time() + 30 * 60
        assert cluster.listeners() == listeners
        assert "kept already" in cluster.run(*words, check=False)

        [invitation] = home.rglob("glidein/*/invitation")
        assert invitation.stat().st_mode & 0o077 == 0
        public = cluster.run("scontrol", "show", "job") + cluster.run("ps", "axeww")
        public += cluster.run("scontrol", "write", "batch_script", 1, "-")
        assert invitation.read_text()[-40:] not in public

        # Its successor finds both pilots, and so submits none.
        first.send_signal(signal.SIGINT)
        assert first.wait(60) == 0
        assert "Submitted: 1 2." in cluster.output("first")
        second = cluster.spawn("second", [*words[:6], "--min", 1, *words[6:]])
        wait_for(lambda: "2 in the pool" in cluster.output("second"), "the pilots to be found")
        [keep] = home.rglob("glidein/*/keep")
        wait_for(lambda: '"ids": [1]' in keep.read_text() or '"ids": [2]' in keep.read_text())
        assert "Submitted" not in cluster.output("second")
        second.send_signal(signal.SIGINT)
        assert second.wait(60) == 0

        cluster.run("scancel", 2)
        wait_for(lambda: pilots() == ["1"], "the cancelled pilot to leave")
        assert (events(4), events(5)) == (2, 0)
        (home / "go").touch()
        wait_for(lambda: not pilots(), "the idle pilot to leave")
        assert (home / "jobs.log").read_text().count("(return value 0)") == events(5) == 6
        assert not [*cluster.scratch.iterdir()]
        assert not kuntur("status", "-af", "Name")
        for pilot in "12":
            assert "has left the pool" in (keep.parent / f"{pilot}.log").read_text()
