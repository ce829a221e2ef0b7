import time

from kuntur._cli.messages import complain
from kuntur._cli.options import DIR, SCHEDD, Syntax, usage_error
from kuntur._cli.schedds import schedd_name
from kuntur._cli.selection import chosen_pool
from kuntur._client.connection import Connection
from kuntur._client.ids import job_ref
from kuntur._errors import KunturError
from kuntur._rpc.identity import Service
from kuntur._text import excerpt, printable

SYNTAX = Syntax(
    "JOB",
    "Tell one job's story, in order: what its schedd has recorded, and what the negotiator and "
    "the startds that ran it have logged. Only its owner and admins are told.\n\n"
    "A daemon that cannot be asked, or whose log is too short, is named in a warning. For what "
    "the job itself prints, see its output files.",
    [SCHEDD, DIR],
    ["12.3", "--name submit2 12.3"],
    dashes="--",
)


def main(argv: list[str], prog: str) -> int:
    from kuntur.v1.records_pb2 import StoryRequest
    from kuntur.v1.records_pb2_grpc import RecordsStub

    arguments = SYNTAX.parse(argv, prog)
    if len(arguments.words) != 1:
        raise usage_error("name one job", prog)
    if (job := job_ref(word := arguments.words[0].strip())) is None:
        raise KunturError(f"{excerpt(word)} is not a job's id", remedy="write one such as 12.3")
    request = StoryRequest(cluster=job.cluster, proc=job.proc if job.HasField("proc") else None)
    schedd = Connection(chosen_pool(arguments), Service.SCHEDD, RecordsStub, schedd_name(arguments))
    story = schedd.call(lambda stub, auth: stub.Tell(request, metadata=auth))
    width = max((len(line.daemon) for line in story.lines), default=0)
    for line in story.lines:
        print(printable(f"{_moment(line.time)}  {line.daemon:{width}}  {line.text}"))
    for gap in story.gaps:
        complain(f"WARNING: the story may lack something: {gap}")
    return 0


def _moment(when: float) -> str:
    try:
        return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(when))
    except (OverflowError, OSError, ValueError):
        return "????-??-?? ??:??:??"
