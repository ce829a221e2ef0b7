import asyncio
from contextlib import nullcontext
from unittest.mock import AsyncMock, Mock

import grpc
from structlog.testing import capture_logs

from kuntur.daemons.startd.visits import host
from kuntur.v1.execution_pb2 import Summons


async def test_a_visitor_who_leaves_in_the_middle_of_a_write_is_no_error(monkeypatch):
    failure = grpc.aio.AioRpcError(grpc.StatusCode.INTERNAL, *[grpc.aio.Metadata()] * 2)
    call = Mock(write=AsyncMock(side_effect=failure), code=asyncio.Event().wait)
    monkeypatch.setattr(host, "async_channel", lambda *_: nullcontext())
    monkeypatch.setattr(host, "VisitsStub", lambda _channel: Mock(Host=lambda **_: call))
    with capture_logs() as logged:
        await host.host(Mock(runs={}), Summons(), allows_shells=True)
    assert (call.write.await_count, logged) == (1, [])
