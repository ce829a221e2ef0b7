"""Answering a schedd's summons: one call, on a connection of its own, for each visit."""

import asyncio
from contextlib import suppress
from typing import Any

import grpc
import structlog

from kuntur._daemon.waiting import until_first
from kuntur._errors import KunturError
from kuntur._execute.inside import Inside
from kuntur._rpc.channels import async_channel
from kuntur._text import printable
from kuntur.daemons.startd.schedd_link import ScheddLink, key_of
from kuntur.daemons.startd.visits.shell import run_shell
from kuntur.daemons.startd.visits.tail import send_tails
from kuntur.daemons.startd.visits.visitor import Visitor
from kuntur.v1.common_pb2 import Problem
from kuntur.v1.execution_pb2 import Summons
from kuntur.v1.visits_pb2 import Errand, HostMessage
from kuntur.v1.visits_pb2_grpc import VisitsStub

log = structlog.get_logger()


async def host(link: ScheddLink, summons: Summons, *, allows_shells: bool) -> None:
    run = link.runs.get(key_of(summons.attempt))
    job = run.job.string("GlobalJobId") if run else ""
    async with async_channel(link.address, link.credentials) as channel:
        call: Any = VisitsStub(channel).Host(metadata=link.credentials.metadata)
        visitor = Visitor(call)

        async def serve() -> None:
            await visitor.tell(HostMessage(visit=summons.visit))
            errand = (await visitor.listen()).errand
            log.info("its owner looked inside", job=job, purpose=errand.WhichOneof("purpose"))
            try:
                if run is None:
                    raise KunturError("the job has stopped running", remedy="see `kuntur q`")
                status = await _serve(errand, run.inside, visitor, allows_shells)
                await visitor.tell(HostMessage(exit_status=status))
            except (KunturError, OSError) as error:
                await visitor.tell(HostMessage(problem=_problem(error)))
            await asyncio.Future()  # The schedd hangs up once it has passed everything on.

        try:
            with suppress(EOFError, asyncio.InvalidStateError, grpc.aio.BaseError, grpc.RpcError):
                await until_first(serve(), call.code())
        except Exception:
            # Whatever a visit provokes, the daemon and its jobs must go on.
            log.exception("a visit could not be handled", job=job)
        finally:
            call.cancel()


async def _serve(errand: Errand, inside: Inside, visitor: Visitor, allows_shells: bool) -> int:
    is_shell = errand.HasField("shell")
    if is_shell and not allows_shells:
        raise KunturError(
            f"{inside.slot} gives no shells, as its ENABLE_SSH_TO_JOB is false",
            remedy="read the job's files with `kuntur tail`",
        )
    if is_shell and inside.is_suspended:
        raise KunturError(
            "the job is suspended, as any shell in it would be",
            remedy="wait, or read its files with `kuntur tail`",
        )
    with inside.visit(is_shell=is_shell):
        premises = await inside.reach()
        await visitor.tell(HostMessage(slot=inside.slot))
        if is_shell:
            await visitor.listen()
            return await run_shell(errand.shell, premises, visitor)
        await send_tails(errand.tail, premises.sandbox, inside.over, visitor)
        return 0


def _problem(error: KunturError | OSError) -> Problem:
    if isinstance(error, OSError):
        return Problem(cause=f"the job's machine failed: {error.strerror}", remedy="try again")
    return Problem(cause=printable(error.cause), remedy=printable(error.remedy))
