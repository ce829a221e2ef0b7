"""The environment that a job starts with."""

import os
import pwd
from functools import cache

from kuntur._job.words import job_environment
from kuntur._transfer.files import UserFiles
from kuntur._users import UnixUser, user_name
from kuntur.classad._ad import Ad

JOB_AD = ".job.ad"
MACHINE_AD = ".machine.ad"
_SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")

# Libraries that would otherwise start a thread for each core of the machine.
_THREAD_COUNTS = (
    "CUBACORES",
    "GOMAXPROCS",
    "JULIA_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OMP_THREAD_LIMIT",
    "OPENBLAS_NUM_THREADS",
    "PYTHON_CPU_COUNT",
    "ROOT_MAX_THREADS",
    "TF_LOOP_PARALLEL_ITERATIONS",
    "TF_NUM_THREADS",
)


def environment_for(
    job: Ad, slot: Ad, scratch: str, folder: str, account: dict[str, str] | None = None
) -> dict[str, str]:
    """Defaults, then what the job asks for, then the facts that it cannot change."""
    return {
        "HOME": scratch,
        **(account or _own_account()),
        **dict.fromkeys(("TMPDIR", "TEMP", "TMP"), scratch),
        **dict.fromkeys(_THREAD_COUNTS, str(slot.integer("Cpus", 1))),
        **job_environment(job),
        **_assigned(slot),
        "PWD": folder,
        "BATCH_SYSTEM": "HTCondor",
        "_CONDOR_SCRATCH_DIR": scratch,
        "_CONDOR_SLOT": slot.string("Name").partition("@")[0],
        "_CONDOR_JOB_IWD": folder,
        "_CONDOR_JOB_AD": os.path.join(scratch, JOB_AD),
        "_CONDOR_MACHINE_AD": os.path.join(scratch, MACHINE_AD),
    }


def account_of(user: UnixUser, files: UserFiles) -> dict[str, str]:
    """For a job that does not run as the daemon's user. This blocks."""
    account = {"PATH": ":".join(_SYSTEM_PATH), "USER": user.name, "LOGNAME": user.name}
    if user.home and files.can(os.path.join(user.home, ""), os.W_OK):
        account["HOME"] = user.home
    return account


def account_in_container(user: UnixUser | None) -> dict[str, str]:
    """The image has its own PATH, and no home of the user's."""
    return dict.fromkeys(("USER", "LOGNAME"), user.name if user else user_name())


def gpus_of(slot: Ad) -> list[str]:
    """HTCondor's configurations name them CUDA0, CUDA1 and so on."""
    return [each.removeprefix("CUDA") for each in slot.string("AssignedGPUs").split(",") if each]


def _assigned(slot: Ad) -> dict[str, str]:
    """The ids of the units that the job was given. It sees no GPU but those."""
    names = (f"Assigned{resource}" for resource in slot.string("MachineResources").split())
    variables = {f"_CONDOR_{name}": slot.string(name) for name in names if slot.string(name)}
    if "AssignedGPUs" in slot:
        variables["CUDA_VISIBLE_DEVICES"] = ",".join(gpus_of(slot))
    return variables


@cache
def _own_account() -> dict[str, str]:
    """Jobs run as the user who started the pool, so they find that user's home and programs."""
    folders = [*os.environ.get("PATH", "").split(":"), *_SYSTEM_PATH]
    account = {"PATH": ":".join(dict.fromkeys(filter(os.path.isabs, folders)))}
    home = os.environ.get("HOME", "")
    try:
        entry = pwd.getpwuid(os.geteuid())
    except KeyError:
        pass
    else:
        account |= {"USER": entry.pw_name, "LOGNAME": entry.pw_name}
        home = home or entry.pw_dir
    if os.path.isdir(home) and os.access(home, os.W_OK):
        account["HOME"] = home
    return account
