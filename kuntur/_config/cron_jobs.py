"""The scripts that the configuration asks the startd to run."""

import os

from kuntur._config.config import Config
from kuntur._config.families import CronJob, StartdListSettings
from kuntur._config.values import fill
from kuntur._errors import KunturError
from kuntur._text import printable

MAX_JOBS = 100


def cron_jobs(config: Config) -> dict[str, CronJob]:
    """By name, in the order of the list."""
    names = fill(StartdListSettings, config).startd_cron_joblist
    listed_at = config.place("STARTD_CRON_JOBLIST")
    if len(names) > MAX_JOBS:
        raise KunturError(
            f"STARTD_CRON_JOBLIST has more than {MAX_JOBS} scripts",
            place=listed_at,
            remedy="let one script print several attributes",
        )
    jobs = {}
    for name in names:
        stem = f"STARTD_CRON_{name}"
        if not config.setting(f"{stem}_EXECUTABLE").strip():
            raise KunturError(
                f"STARTD_CRON_JOBLIST lists {name}, but {stem}_EXECUTABLE is not set",
                place=listed_at,
                remedy="set it, or take the name off the list",
            )
        job = jobs[name] = fill(CronJob, config, name)
        if job.mode == "Periodic" and not job.period:
            raise KunturError(
                f"the script {name} is periodic, but has no period",
                place=config.place(f"{stem}_PERIOD") or config.place(f"{stem}_EXECUTABLE"),
                remedy=f"set {stem}_PERIOD to a time such as 5m, or {stem}_MODE to OneShot",
            )
    return jobs


def check_cron_files(config: Config) -> None:
    """Apart from `cron_jobs`, since a script that goes missing later must not stop a startd."""
    for name, job in cron_jobs(config).items():
        if not os.path.isfile(job.executable):
            suffix, problem, remedy = "EXECUTABLE", "is not a file", "check its name and folder"
        elif not os.access(job.executable, os.X_OK):
            suffix, problem, remedy = "EXECUTABLE", "is not executable", "run chmod +x on it"
        elif job.cwd and not os.path.isdir(job.cwd):
            suffix, problem, remedy = "CWD", "is not a folder", "make it, or check its name"
        else:
            continue
        knob = f"STARTD_CRON_{name}_{suffix}"
        raise KunturError(
            f"{knob} = '{printable(config.setting(knob))}' {problem}",
            place=config.place(knob),
            remedy=remedy,
        )
