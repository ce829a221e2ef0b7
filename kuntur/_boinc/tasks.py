"""A client's tasks, as it reports them."""

import re
from enum import StrEnum
from typing import NamedTuple
from xml.etree.ElementTree import Element

from kuntur._boinc.markup import flag, number, text

_DOWNLOADED = 2
_NO_PROCESS, _SUSPENDED = 0, 9
# Three years each way, so that no project's deadline can outweigh the other terms of a rank.
_MOST_SLACK = 10**8
_LONGEST_NAME = 256


class Stage(StrEnum):
    DOWNLOADING = "Downloading"
    READY = "Ready"
    RUNNING = "Running"
    # It has run, and will go on from its checkpoint.
    WAITING = "Waiting"
    FINISHED = "Finished"


class Task(NamedTuple):
    name: str
    project: str
    stage: Stage
    deadline: int
    # How much later it could go on, in seconds, and still meet its deadline.
    slack: int
    progress: float = 0.0
    cores: int = 1
    # In MB, when it last ran.
    memory: int = 0
    # 0 if it has no process. A waiting task with no checkpoint keeps one.
    pid: int = 0
    is_suspended: bool = False

    @property
    def is_running(self) -> bool:
        return self.stage is Stage.RUNNING


def has_work_from(project: str, tasks: list[Task]) -> bool:
    return any(task.project == project and task.stage is not Stage.FINISHED for task in tasks)


def read_task(result: Element, now: float) -> Task:
    state, deadline = number(result, "state"), number(result, "report_deadline")
    process = number(result, "active_task/active_task_state", _NO_PROCESS)
    if state != _DOWNLOADED:
        stage = Stage.DOWNLOADING if state < _DOWNLOADED else Stage.FINISHED
    elif result.find("active_task") is None:
        stage = Stage.READY
    else:
        stage = Stage.WAITING if process in (_NO_PROCESS, _SUSPENDED) else Stage.RUNNING
    slack = deadline - now - number(result, "estimated_cpu_time_remaining", 0)
    cores = re.match(r"[0-9]{1,4}(\.[0-9]+)?(?= CPU)", text(result, "resources"))
    memory = number(result, "active_task/working_set_size_smoothed", 0) / 2**20
    progress = 1 if stage is Stage.FINISHED else number(result, "active_task/fraction_done", 0)
    return Task(
        name=text(result, "name")[:_LONGEST_NAME],
        project=text(result, "project_url")[:_LONGEST_NAME],
        stage=stage,
        deadline=int(_within(deadline, 0, 2**40)),
        slack=int(_within(slack, -_MOST_SLACK, _MOST_SLACK)),
        progress=round(_within(progress, 0, 1), 3),
        cores=max(1, round(float(cores[0]))) if cores else 1,
        memory=int(_within(memory, 0, 2**40)),
        pid=int(number(result, "active_task/pid", 0)) if process != _NO_PROCESS else 0,
        is_suspended=flag(result, "suspended_via_gui"),
    )


def _within(value: float, least: float, most: float) -> float:
    return min(most, max(least, value))
