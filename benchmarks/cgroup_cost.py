"""What a cgroup costs each job of a real launcher. Run it where cgroups can be made."""

import argparse
import asyncio
import os
import tempfile
import time
from pathlib import Path
from statistics import median

from kuntur._cgroups.folders import Folders
from kuntur._cgroups.limits import Limits
from kuntur._cgroups.survey import survey
from kuntur._cgroups.tree import Tree
from kuntur._execute.launcher import Launcher
from kuntur._execute.process import Process
from kuntur._launcher.messages import Confine, Exited, Start

_JOBS, _ROUNDS = 300, 7
_LIMITS = Limits(128 << 20, 128 << 20, swap=0, cores=1, processes=4096)
_TRUE = Start(0, "/bin/true", [], {}, "/", *[os.devnull] * 3, "", 0, False, [], "true", _LIMITS)


async def milliseconds(parent: Folders) -> float:
    """The median time from the order to start /bin/true to the report of its end."""
    launcher, times = Launcher(os.getpid()), []
    launcher.confine(Confine(parent, 1 << 30, [], is_strict=True))
    serving = asyncio.create_task(launcher.run())
    for _ in range(_JOBS):
        start, began = _TRUE._replace(serial=launcher.new_serial()), time.perf_counter()
        end = await Process(launcher, start, lambda: None, lambda _use: None).end
        times.append(time.perf_counter() - began)
        if not (isinstance(end, Exited) and end.status == 0):
            raise SystemExit(f"a job ended with {end}")
    serving.cancel()
    await asyncio.wait([serving])
    return median(times) * 1000


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as folder:
        tree = Tree(survey("."), os.getpid(), Path(folder, "record"), lambda: [os.getpid()])
        try:
            if tree.lacks:
                raise SystemExit(f"cgroups cannot be used here: {tree.lacks}")
            parents = [{}, tree.jobs.folders] * _ROUNDS
            times = [asyncio.run(milliseconds(parent)) for parent in parents]
        finally:
            tree.leave()
    bare, confined = median(times[::2]), median(times[1::2])
    versions = ", ".join(f"{name} v{each.version}" for name, each in tree.jobs.folders.items())
    print(f"{confined - bare:.1f} ms: {confined:.1f} with a cgroup, and {bare:.1f} without.")
    print(f"{versions}. Load average {os.getloadavg()[0]:.1f}.")


if __name__ == "__main__":
    main()
