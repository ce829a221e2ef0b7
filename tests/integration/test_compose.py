"""The pool of docker-compose.yml, whose hosts are killed, cut off and restarted."""

import json
import os
import subprocess
from collections import Counter
from functools import partial
from pathlib import Path

import pytest

from tests.integration import pools

pytestmark = [pytest.mark.real, pytest.mark.timeout(900)]

CHECKOUT = Path(__file__).parents[2]
JOBS = 12
# On a busy host, all containers together get the CPU share of one process.
wait_for = partial(pools.wait_for, seconds=240)
# It leaves a mark on each node where it starts, and ends once that node has /go. It prints nothing,
# unless it can see an invitation.
JOB = """\
#!/bin/sh
echo "$1" >>/starts/all
until [ -e /go ]; do sleep 0.2; done
ls /invitations/execute /invitations/submit 2>/dev/null
tr a-z A-Z <"in.$1" >"out.$1"
"""
SUBMIT = f"""\
executable = job.sh
arguments = $(Process)
transfer_input_files = in.$(Process)
transfer_output_files = out.$(Process)
should_transfer_files = yes
output = said.$(Process)
log = jobs.log
request_memory = 128
job_lease_duration = 15
queue 1
job_lease_duration = 300
queue {JOBS - 1}
"""


def run(*words, input="", env=None):
    done = subprocess.run(words, cwd=CHECKOUT, capture_output=True, text=True, input=input, env=env)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Compose:
    def __init__(self, name, override):
        has_plugin = not subprocess.run(
            ["docker", "compose", "version"], capture_output=True
        ).returncode
        self._command = ["docker", "compose"] if has_plugin else ["docker-compose"]
        self._command += ["-p", name, "-f", "docker-compose.yml", "-f", override]
        self._name, self.network = name, f"{name}_default"

    def __call__(self, *words):
        return run(*self._command, *words, env=os.environ | {"NODE_CPUS": "1"})

    def containers(self, service):
        labels = f"project={self._name}", f"service={service}"
        filters = [f"--filter=label=com.docker.compose.{label}" for label in labels]
        return run("docker", "ps", "-q", *filters).split()


@pytest.fixture
def compose(tmp_path):
    name = f"kuntur-test-{os.urandom(4).hex()}"
    run(
        "docker",
        "build",
        f"--build-arg=BASE_IMAGE={run('.ci/base-image').strip()}",
        "-t",
        name,
        ".",
    )
    services = {service: {"image": name} for service in ("manager", "submit", "execute")}
    override = {"services": services, "networks": {"default": {"internal": True}}}
    (tmp_path / "override.yml").write_text(json.dumps(override))
    compose = Compose(name, tmp_path / "override.yml")
    try:
        compose("up", "-d", "--no-build", "--scale", "execute=3")
        yield compose
        print(compose("logs", "--no-color", "--timestamps"))
    finally:
        compose("down", "--volumes", "--timeout", "0")
        run("docker", "rmi", "--no-prune", name)


def shell(container, script, user="root", input=""):
    return run("docker", "exec", "-i", "-u", user, container, "sh", "-c", script, input=input)


def inspected(container, field):
    return run("docker", "inspect", "-f", field, container).strip()


def address(container):
    return inspected(container, "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}")


def test_jobs_end_once_while_hosts_are_killed_cut_off_and_restarted(compose):
    [manager], [submit], nodes = map(compose.containers, ("manager", "submit", "execute"))

    def user(script, input=""):
        return shell(submit, script, "submitter", input)

    def started(node):
        return shell(node, "cat /starts/all").split()

    def listed():
        return shell(manager, "kuntur status -af Machine || true")

    for node in nodes:
        shell(node, "install -D -m 666 /dev/null /starts/all")
    user("cat >job.sh && chmod +x job.sh", JOB)
    user("cat >job.sub", SUBMIT)
    user(f"for n in $(seq 0 {JOBS - 1}); do echo input $n >in.$n; done")
    wait_for(lambda: "schedd      ok" in user("kuntur health || true"), "the submit node")
    user("condor_submit job.sub")
    wait_for(lambda: all(map(started, nodes)), "a job on each node")
    killed, cut_off, calm = sorted(nodes, key=lambda node: started(node) != ["0"])
    assert started(killed) == ["0"]

    addresses = [address(each) for each in (manager, submit, cut_off)]
    run("docker", "kill", killed)
    run("docker", "network", "disconnect", compose.network, cut_off)
    wait_for(lambda: calm in (now := listed()) and cut_off not in now, "the partition to show")
    run("docker", "stop", manager, submit)
    # The node takes an address that they gave up, so the others must look them up again.
    run("docker", "network", "connect", compose.network, cut_off)
    run("docker", "start", manager, submit)
    assert [address(each) for each in (manager, submit, cut_off)] != addresses
    for node in (cut_off, calm):
        shell(node, "touch /go")

    user("condor_wait -wait 240 jobs.log")
    events = Counter(line[:3] for line in user("cat jobs.log").splitlines())
    assert (events["001"], events["005"]) == (JOBS + 1, JOBS)
    assert sorted(map(int, started(cut_off) + started(calm))) == [*range(JOBS)]
    outputs = user(f"for n in $(seq 0 {JOBS - 1}); do cat out.$n said.$n; done")
    assert outputs.splitlines() == [f"INPUT {n}" for n in range(JOBS)]

    assert shell(calm, "ls /invitations/submit") == ""
    assert "is mounted read-only" in shell(calm, "kuntur status -af EnforcementFaults")
    with_cgroups = "-f", "docker/cgroups.yml", "run", "--rm", "--no-deps", "-T", "execute"
    assert "hold jobs by cgroup v" in compose(*with_cgroups, "sh", "-c", "kuntur doctor; true")
    wait_for(lambda: cut_off in (now := listed()) and calm in now, "the nodes to be listed again")
    for each in (manager, submit, cut_off, calm):
        wait_for(lambda each=each: inspected(each, "{{.State.Health.Status}}") == "healthy")
