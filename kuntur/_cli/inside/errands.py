"""What `tail` and `ssh_to_job` share: naming the job, and showing what comes from it."""

import sys

from kuntur._cli.options import Arguments, Option, usage_error
from kuntur._client.ids import job_ref
from kuntur._text import excerpt
from kuntur._transfer.files import write_all
from kuntur.v1.visits_pb2 import Errand, HostMessage

AUTO_RETRY = Option("a|uto-retry", "if the job is idle, wait for it to start")


def errand_for(arguments: Arguments, prog: str) -> Errand:
    """The job is the first word. A cluster stands for its first job."""
    if not arguments.words:
        raise usage_error("name a job, such as 12.3", prog)
    if (job := job_ref(arguments.words[0])) is None:
        raise usage_error(f"{excerpt(arguments.words[0])} is not a job, such as 12.3", prog)
    return Errand(cluster=job.cluster, proc=job.proc, await_start=arguments.has("auto-retry"))


def show(reply: HostMessage) -> None:
    write_all(sys.stdout.fileno(), reply.output)
    write_all(sys.stderr.fileno(), reply.errors)
