"""When an interactive job is over."""

import asyncio

import pytest

from kuntur._errors import KunturError
from kuntur._execute import inside


async def is_deserted(waiting):
    for _ in range(10):
        await asyncio.sleep(0)
    return waiting.done()


async def test_it_outlasts_its_patience_while_a_shell_is_open_and_ends_with_the_last(monkeypatch):
    monkeypatch.setattr(inside, "UNVISITED_SECONDS", 0)
    job = inside.Inside("slot1")
    waiting = asyncio.create_task(job.until_deserted())
    with job.visit(is_shell=False):
        with job.visit(is_shell=True):
            job.open(object())
            with job.visit(is_shell=True):
                assert not await is_deserted(waiting)
            assert not await is_deserted(waiting)
        assert await is_deserted(waiting)


async def test_one_that_nobody_enters_ends_but_not_before_it_has_started(monkeypatch):
    monkeypatch.setattr(inside, "UNVISITED_SECONDS", 0)
    job = inside.Inside("slot1")
    waiting = asyncio.create_task(job.until_deserted())
    assert not await is_deserted(waiting)
    job.open(object())
    assert await is_deserted(waiting)


async def test_a_visitor_is_told_if_the_job_never_starts():
    job = inside.Inside("slot1")
    reaching = asyncio.create_task(job.reach())
    job.over.set()
    with pytest.raises(KunturError, match="stopped running"):
        await reaching
