"""A submit file's jobs as command tasks, and what the file asks of their workers."""

import os
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import NamedTuple

from kuntur._errors import KunturError
from kuntur._job.states import JobId
from kuntur._job.words import job_arguments, written_environment
from kuntur._macros.syntax import escape
from kuntur._mw.command import STDERR, STDOUT, Command, output_name
from kuntur._mw.inputs import Inputs
from kuntur._submit import keys, urls
from kuntur._submit.description import Description
from kuntur._submit.job import Context, Job
from kuntur._submit.jobs import build
from kuntur._submit.program import image_key
from kuntur._text import printable
from kuntur._transfer.plan import Plan
from kuntur.classad._ad import Ad

_OF_TASKS = {
    *("executable", "shell", "arguments", "environment", "initialdir", "input", "output", "error"),
    *("universe", "should_transfer_files", "transfer_executable", "transfer_input_files"),
    *("transfer_output_files", "transfer_output_remaps", "preserve_relative_paths"),
}
_OF_WORKERS = {
    *("request_cpus", "request_memory", "request_disk", "request_gpus", "require_gpus"),
    *("gpus_minimum_capability", "gpus_maximum_capability", "gpus_minimum_memory"),
    *("gpus_minimum_runtime", "cuda_version", "requirements", "rank", "priority", "nice_user"),
    *("accounting_group", "accounting_group_user", "concurrency_limits", "concurrency_limits_expr"),
    *("batch_name", "description", "getenv", "job_lease_duration"),
}
# Without these, a task's outcome would be read wrongly.
_REFUSED = ("success_exit_code", "checkpoint_exit_code")
_USE_JOBS = "take it out, or use `kuntur run`"
_ALREADY = {"when_to_transfer_output": "on_exit", "notification": "never"}
_LEAST_DISK_BYTES = 1 << 30
_WORKERS_OWN_BYTES = 64 << 20


class Tasks(NamedTuple):
    commands: list[Command]
    worker: dict[str, str]
    warnings: list[KunturError]


def tasks_in(description: Description) -> Tasks:
    submission = build(description, count(1).__next__)
    ads = (Ad(each.common | proc) for each in submission.clusters for proc in each.procs)
    context, inputs = description.context(), Inputs()
    commands: list[Command] = []
    worker: dict[str, str] | None = None
    writers: dict[Path, str] = {}
    for job, ad in zip(_jobs(description, context), ads, strict=True):
        job.derive(_check_keys)
        wanted = job.derive(_worker_keys)
        worker = wanted if worker is None else worker
        for key, _ in sorted(worker.items() ^ wanted.items()):
            cause = "it differs between tasks, but all workers are alike"
            raise job.refusal(key.lower(), cause, "give it one value, or use `kuntur run`")
        commands.append(command := _command(f"task {len(commands)}", job, ad, inputs))
        for name, path in command.outputs.items():
            if writers.setdefault(path, command.label) != command.label:
                key = {STDOUT: "output", STDERR: "error"}.get(name, "transfer_output_files")
                cause = f"{writers[path]} and {command.label} would both write {path}"
                raise job.refusal(key, cause, "put $(Process) in its name, or in a remap")
    if commands:
        memory = max(command.memory_bytes for command in commands) + _WORKERS_OWN_BYTES
        worker = (worker or {}) | {"request_memory": f"{memory >> 20}MB"}
    return Tasks(commands, worker or {}, [*submission.warnings, *context.warnings.values()])


def _jobs(description: Description, context: Context) -> Iterator[Job]:
    first = 0
    for queue in description.queues:
        job = Job(queue, context)
        yield from (job for _ in job.each(JobId(1, first)))
        first += queue.jobs


def _check_keys(job: Job) -> None:
    if key := job.derive(image_key):
        raise job.refusal(key, "tasks run in no container", "use `kuntur run`")
    for key in sorted(keys.names_in_use(job.written).keys() - _OF_TASKS - _OF_WORKERS):
        if key in _REFUSED and job.text(key):
            raise job.refusal(key, "a task succeeds only by exiting with code 0", _USE_JOBS)
        if job.unquoted(key).lower() not in ("", _ALREADY.get(key)):
            job.warn(key, "it is ignored, as tasks are not jobs", _USE_JOBS)
    if job.text("should_transfer_files").upper() == "NO":
        raise job.refusal("should_transfer_files", "a task has a folder of its own", _USE_JOBS)
    if job.text("universe").lower() not in ("", "vanilla"):
        raise job.refusal("universe", "tasks run on workers", _USE_JOBS)
    if not job.text("transfer_output_files"):
        cause = "a task returns only its output, its error and the files that this key names"
        job.warn("transfer_output_files", cause, 'list them, or set it to "" if there are none')


def _worker_keys(job: Job) -> dict[str, str]:
    custom = {
        key: name
        for key, (name, _) in job.written.items()
        if key.startswith("my.") or keys.custom_resource(key)
    }
    names = {key: key for key in _OF_WORKERS} | custom
    return {name: escape(text) for key, name in names.items() if (text := job.text(key))}


def _command(label: str, job: Job, ad: Ad, inputs: Inputs) -> Command:
    plan = Plan(ad)
    for key in urls.KEYS if plan.urls else ():
        if "://" in job.text(key):
            raise job.refusal(key, "a task's files cannot be at URLs", _USE_JOBS)
    outputs = {}
    for name in plan.outputs or ():
        try:
            destination = plan.place_output(name, ())
            outputs[output_name(name)] = Path(os.path.abspath(destination.base))
        except KunturError as error:
            raise job.blame("transfer_output_files", error) from None
    for name, path in ((STDOUT, plan.stdout), (STDERR, plan.stderr)):
        if path:
            outputs[name] = Path(os.path.abspath(path))
    if not plan.sends_executable and not os.path.isabs(ad.string("Cmd")):
        cause = printable(f"{ad.string('Cmd')} is not sent, so it needs its whole path")
        raise job.refusal("executable", cause, "write that")
    return Command(
        label,
        program=plan.executable_source().below if plan.sends_executable else plan.executable,
        arguments=tuple(job_arguments(ad)),
        # Not what getenv adds, which must not reach volunteers, and changes from day to day.
        environment=job.read("environment", written_environment),
        inputs=inputs.read(plan.inputs()),
        stdin=os.path.basename(plan.stdin),
        outputs=outputs,
        memory_bytes=ad.integer("RequestMemory") << 20,
        disk_bytes=max(ad.integer("RequestDisk") << 10, _LEAST_DISK_BYTES),
    )
