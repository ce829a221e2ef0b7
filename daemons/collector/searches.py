"""Carrying a schedd's search for one of its jobs to the logs of other daemons."""

import asyncio
from itertools import islice

from kuntur._daemon.log_errands import CAPABILITY
from kuntur._daemon.log_search import LINE_CHARACTERS, MOST_LINES, MOST_MATCHES
from kuntur._errors import KunturError
from kuntur._rpc.identity import Identity
from kuntur.daemons.collector.attached import Switchboard
from kuntur.v1.collector_pb2 import Findings, Instruction, LogSearch

_ANSWER_SECONDS = 5.0
_MOST_GAPS = 3
_LARGEST_SEARCH = 64 << 10


async def search_logs(board: Switchboard, search: LogSearch, caller: Identity) -> Findings:
    caller.check_may_be(search.job.partition("#")[0])
    if search.ByteSize() > _LARGEST_SEARCH:
        raise KunturError(f"a search of logs may have {_LARGEST_SEARCH >> 10} kB at most")
    startds = [f"startd/{name}" for name in dict.fromkeys(search.startds[-MOST_MATCHES:])]
    mailboxes = [*(board.negotiators() or ["negotiator"]), *startds]
    answers = await asyncio.gather(*(_ask(board, mailbox, search) for mailbox in mailboxes))
    found = Findings()
    for mailbox, answer in zip(mailboxes, answers, strict=True):
        daemon = "negotiator" if mailbox.startswith("negotiator") else mailbox.replace("/", " ", 1)
        # A node speaks only under its own name, and only so much.
        for line in islice(answer.lines, MOST_LINES):
            text, match = line.text[:LINE_CHARACTERS], line.match[:LINE_CHARACTERS]
            found.lines.add(time=line.time, daemon=daemon, text=text, match=match)
        found.gaps.extend(f"{daemon}: {gap[:LINE_CHARACTERS]}" for gap in answer.gaps[:_MOST_GAPS])
    return found


async def _ask(board: Switchboard, mailbox: str, search: LogSearch) -> Findings:
    if (daemon := board.mailboxes.get(mailbox)) is None:
        return Findings(gaps=["it is not in the pool now"])
    if CAPABILITY not in daemon.capabilities:
        return Findings(gaps=["it is too old to search its log"])
    answer = await daemon.ask(Instruction(search_log=search), _ANSWER_SECONDS)
    return answer.findings if answer else Findings(gaps=["it did not answer"])
