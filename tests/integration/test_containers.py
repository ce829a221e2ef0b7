"""Jobs in real containers, of an image that is built here from busybox. Nothing is pulled."""

import os
import shutil
import signal
import socket
import subprocess

import psutil
import pytest

from kuntur._job.containers import UNTRIED
from tests.integration.pools import wait_for
from tests.integration.shared import shared_pool
from tests.integration.terminal import on_terminal
from tests.integration.two_users import open_folder, unix_user

pytestmark = pytest.mark.real

HELD = "JobStatus == 5"
RUNTIMES = "DOCKER = docker\nSINGULARITY = apptainer\nBLACK_HOLE_SECONDS = 0\n"
both = pytest.mark.parametrize("runtime", ["docker", "apptainer"])


def call(*words, **options):
    return subprocess.run([*map(str, words)], check=True, capture_output=True, **options).stdout


@pytest.fixture(scope="module")
def folder():
    with open_folder() as folder:
        yield folder


@pytest.fixture(scope="module")
def images(folder):
    """The submit file's line for each runtime."""
    root, name = folder / "root", f"kuntur-test:{os.urandom(4).hex()}"
    for usual in ("bin", "dev", "etc", "proc", "sys", "tmp", "var/tmp"):
        (root / usual).mkdir(parents=True)
    (root / "which-image").write_text("ours\n")
    shutil.copy("/bin/busybox", root / "bin")
    for applet in set(call("/bin/busybox", "--list", text=True).split()) - {"busybox"}:
        (root / "bin" / applet).symlink_to("busybox")
    changes = "--change=ENV PATH=/bin FROM_IMAGE=yes", '--change=CMD ["echo", "its own"]'
    call("docker", "import", *changes, "-", name, input=call("tar", "-C", root, "-c", "."))
    call("apptainer", "build", folder / "test.sif", root)
    yield {
        "docker": f"docker_image = {name}",
        "apptainer": f"container_image = {folder}/test.sif",
        "either": f"container_image = docker://{name}",
        "folder": f"container_image = {root}",
    }
    call("docker", "rmi", name)


@pytest.fixture(scope="module")
def ada(folder):
    with unix_user(folder) as user:
        yield user


@pytest.fixture(scope="module")
def pool(folder, ada):
    (folder / "data").mkdir()
    (folder / "data/shared").write_text("the site's\n")
    config = f"{RUNTIMES}CONTAINER_MOUNTS = {folder}/data\n"
    with shared_pool(folder, config) as manager:
        manager.joined("away", "--execute", config=f"{config}UID_DOMAIN = elsewhere")
        for name in ("manager", "away"):
            wait_for(lambda name=name: is_ready(manager, name), f"the trials on {name}")
        yield manager


def is_ready(pool, name):
    slots = pool.lists(name)
    for runtime in ("Docker", "Singularity"):
        assert {slot.string(f"{runtime}OfflineReason") for slot in slots} <= {"", UNTRIED}
    return any(slot.boolean("HasDocker") and slot.boolean("HasSIF") for slot in slots)


def submit(pool, ada, image, script, more="", machine="manager"):
    ada.write("job.sh", f"#!/bin/sh\n{script}\n", 0o755)
    lines = f'executable = job.sh\noutput = out\nerror = err\nrequirements = Machine == "{machine}"'
    return ada.submit(pool, f"{image}\n{lines}\n{more}\nqueue")


def start(pool, ada, image, **options):
    """A job that runs until it is stopped. Return its cluster and its process."""
    seconds = str(10**6 + int.from_bytes(os.urandom(2)))
    script = f"trap 'echo saved; exit' TERM; echo begun; sleep {seconds} & wait"
    cluster = submit(pool, ada, image, script, **options)

    def sleeper():
        processes = psutil.process_iter(["cmdline"])
        return next((p for p in processes if p.info["cmdline"] == ["sleep", seconds]), None)

    process = wait_for(sleeper)
    pool.job_when(cluster, "JobCurrentStartExecutingDate > 0")
    return cluster, process


def containers_of(images):
    name = images["docker"].split()[-1]
    return call("docker", "ps", "--all", "--quiet", f"--filter=ancestor={name}").split()


@both
@pytest.mark.parametrize("machine", ["manager", "away"])
def test_a_job_runs_in_its_image_and_sandbox_as_its_user(pool, ada, images, runtime, machine):
    ada.write("in", "typed\n")
    script = f"""
        cat /which-image {pool.path.parent}/data/shared -; printf '%s|' "$@" "$ODD" "$PLAIN"
        ls {ada.home} || touch {pool.path.parent}/data/new || echo apart >&2
        id -u >made; [ "$HOME" = "$PWD" ] && exit 3
    """
    more = """
        input = in
        arguments = "--rm '$(DOLLAR)(id) `id`'"
        environment = "ODD='a, ""b"" $(DOLLAR)(id)' PLAIN=1 DOCKER_HOST=unix:///none \
            CUDA_VISIBLE_DEVICES=0"
    """
    [job] = pool.finished(submit(pool, ada, images[runtime], script, more, machine))
    assert job.integer("ExitCode") == 3
    expected = 'ours\nthe site\'s\ntyped\n--rm|$(id) `id`|a, "b" $(id)|1|'
    assert (ada.home / "out").read_text() == expected
    assert (ada.home / "err").read_text().endswith("apart\n")
    uid = int((ada.home / "made").read_text())
    assert uid == ada.uid if machine == "manager" else uid not in (0, ada.uid)
    assert not (ada.home / "test.sif").exists()


def test_the_program_may_be_the_images_own(pool, ada, images):
    for lines, expected in {
        images["either"]: "its own\n",
        f"{images['folder']}\nexecutable = /bin/cat\narguments = /which-image": "ours\n",
        f"{images['docker']}\nshell = echo $FROM_IMAGE $PATH": "yes /bin\n",
    }.items():
        pool.finished(ada.submit(pool, f"{lines}\noutput = out\nqueue"))
        assert (ada.home / "out").read_text() == expected


@both
def test_a_job_is_held_when_over_its_memory(pool, ada, images, runtime):
    script = "sleep 0.5; dd if=/dev/zero of=/dev/null bs=400M count=1"
    cluster = submit(pool, ada, images[runtime], script, "request_memory = 128")
    job = pool.job_when(cluster, HELD)
    assert (job.integer("HoldReasonCode"), job.integer("HoldReasonSubCode")) == (34, 102)
    assert "over its memory limit of 128 MB" in job.string("HoldReason")
    assert not containers_of(images)


@both
def test_its_owner_can_look_inside_and_removal_leaves_nothing(pool, ada, images, runtime):
    cluster, process = start(pool, ada, images[runtime])
    assert process.uids().real == ada.uid
    assert ada.run(pool, "tail", cluster).stdout == "begun\n"
    seen = ada.run(pool, "ssh_to_job", cluster, "cat /which-image; id -u; ls job.sh; pidof sleep")
    assert seen.stdout.split()[:3] == ["ours", str(ada.uid), "job.sh"]
    pool.job_when(cluster, "MemoryUsage > 0")
    ada.run(pool, "rm", cluster)
    pool.finished(cluster)
    assert not process.is_running()
    assert not containers_of(images)
    assert (ada.home / "out").read_text() == "begun\nsaved\n"


@pytest.mark.parametrize("victim", ["startd", "launcher"])
def test_a_docker_container_does_not_outlive_its_daemons(pool, ada, images, victim):
    wait_for(lambda: is_ready(pool, "manager"))
    cluster, process = start(pool, ada, images["docker"], more="periodic_hold = NumJobStarts > 1")
    [container] = containers_of(images)
    startd = psutil.Process(pool.pid("startd"))
    [launcher] = [each for each in startd.children() if "kuntur._launcher" in each.cmdline()]
    {"startd": startd, "launcher": launcher}[victim].send_signal(signal.SIGKILL)
    wait_for(lambda: not process.is_running())
    wait_for(lambda: container not in containers_of(images))
    ada.run(pool, "rm", cluster)
    pool.finished(cluster)


def test_a_missing_image_holds_the_job_with_the_cause(pool, ada):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        name = f"127.0.0.1:{closed.getsockname()[1]}/nothing"
        for line, code, cause in (
            (f"docker_image = {name}", 35, "connection refused"),
            ("container_image = /nothing.sif\ntransfer_container = false", 45, "no such file"),
        ):
            job = pool.job_when(submit(pool, ada, line, "true", machine="away"), HELD)
            assert job.integer("HoldReasonCode") == code
            assert "nothing" in job.string("HoldReason")
            assert cause in job.string("HoldReason")


def test_a_new_pool_of_roots_waits_for_its_trial_and_drops_roots_powers(new_pool, images, tmp_path):
    pool = new_pool("SINGULARITY = apptainer")
    lines = f"{images['apptainer']}\nshell = grep CapEff /proc/self/status\noutput = out\nqueue"
    (tmp_path / "job.sub").write_text(lines)
    assert "WARNING" not in pool.run("run", "job.sub", cwd=tmp_path).stderr
    assert int((tmp_path / "out").read_text().split()[1], 16) == 0


def test_a_runtime_is_advertised_only_while_it_works(new_pool, images, tmp_path):
    docker, broken = tmp_path / "docker", tmp_path / "broken"
    script = f'[ -e {broken} ] && {{ echo out of order >&2; exit 1; }}; exec docker "$@"'
    docker.write_text(f"#!/bin/sh\n{script}\n")
    docker.chmod(0o755)
    pool = new_pool(f"DOCKER = {docker}")

    def slots(constraint):
        return list(pool.collector.query("Machine", constraint))

    wait_for(lambda: slots("HasDocker"))
    assert not slots("HasSIF")
    words = "submit", "-i", images["docker"].replace(" ", "")
    with on_terminal(pool, *words, cwd=tmp_path) as terminal:
        job = terminal.expect(r"You are in job (\S+),")[1]
        with on_terminal(pool, "ssh_to_job", job) as vanishing:
            vanishing.type("tail -f /which-image\n")
            vanishing.expect(r"ours\s")
        terminal.type("while pidof tail >/dev/null; do sleep .02; done; echo $((5 * 5))th\n")
        terminal.expect("25th")
        terminal.type("until [ $(stty size | cut -c1-2) = 50 ]; do sleep .02; done; cat /which*\n")
        terminal.resize(50, 132)
        terminal.expect(r"ours\s")
        terminal.type("exit\n")
        assert terminal.status() == 0
    broken.touch()
    cluster = pool.submit(tmp_path, f"{images['docker']}\nqueue")
    wait_for(lambda: slots('DockerOfflineReason == "out of order" && HasDocker =!= true'))
    pool.job_when(cluster, "JobStatus == 1")
    broken.unlink()
    pool.run("reconfig")
    assert [job.integer("ExitCode", -1) for job in pool.finished(cluster)] == [0]
