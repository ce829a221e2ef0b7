import os

import pytest

from kuntur._doctor.patient import Patient
from kuntur._pool.directory import PoolDirectory

ALL = "cpuset cpu io memory pids"
SESSION = "/user.slice/user-1000.slice/session-1.scope"
MANAGER = "sys/user.slice/user-1000.slice/user@1000.service"


class Machine:
    """A /proc, /sys and /run of plain files. Its cgroups are mounted at /sys."""

    def __init__(self, root):
        self.root = root
        self.pool = PoolDirectory(root / "pool")
        self.write({"proc/meminfo": "MemTotal: 8388608 kB"})

    def write(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text)

    def v2(self, controllers=ALL, own="/unit.service", handed_down=None):
        self.write(
            {
                "proc/self/cgroup": f"0::{own}",
                "proc/self/mountinfo": "1 1 0:1 / /sys rw - cgroup2 cgroup2 rw",
                "sys/cgroup.controllers": controllers,
                f"sys{own}/cgroup.controllers": handed_down or controllers,
            }
        )

    def v1(self, own="/unit.service"):
        names = ("memory", "cpu,cpuacct", "pids", "freezer", "name=systemd")
        mounts = [f"1 1 0:1 / /sys/{name} rw - cgroup cgroup rw,{name}" for name in names]
        self.write({"proc/self/cgroup": "\n".join(f"1:{name}:{own}" for name in names)})
        self.write({"proc/self/mountinfo": "\n".join(mounts)})
        self.write({f"sys/{name}{own}/tasks": "" for name in names})

    def systemd(self):
        (self.root / "run/systemd/system").mkdir(parents=True)

    def patient(self, config="", **known):
        """`known` replaces what a patient would find out."""
        self.write({"site.conf": config})
        environ = {"CONDOR_CONFIG": str(self.root / "site.conf"), "PATH": os.environ["PATH"]}
        patient = Patient(self.pool, environ, str(self.root))
        vars(patient).update(known)
        return patient


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)
