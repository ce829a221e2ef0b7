"""People who submit jobs and act on them, through the schedds' RPCs."""

import asyncio
from dataclasses import dataclass

import grpc

from kuntur._rpc.ads import to_wire
from kuntur._rpc.problems import Unreachable, from_status
from kuntur.classad._values import literal
from kuntur.v1.schedd_pb2 import (
    ActRequest,
    ActResult,
    JobRef,
    NewClusterRequest,
    Selection,
    SubmitPage,
)
from kuntur.v1.schedd_pb2_grpc import ScheddStub
from tests.daemons.ads import job_ad
from tests.simulation.network import Channel
from tests.simulation.stage import SCHEDDS
from tests.simulation.weather import STORM_SECONDS

_PLANS = (
    (),
    (),
    (ActRequest.HOLD, ActRequest.RELEASE),
    (ActRequest.VACATE,),
    (ActRequest.REMOVE,),
    (ActRequest.HOLD, ActRequest.REMOVE),
    (ActRequest.REMOVE, ActRequest.FORCE_REMOVE),
)


@dataclass
class Order:
    """A job, as its user knows it."""

    name: str
    schedd: str
    cluster: int
    proc: int
    # How often it must run to its end.
    runs: int
    has_output: bool
    may_be_removed: bool = False
    was_removed: bool = False


class User:
    def __init__(self, world, number):
        self._world, self._chance, self._key = world, world.chance, f"submit{number}"
        self._name = self._chance.choice(("ada", "bob"))
        self._schedd = self._chance.choice(SCHEDDS)
        self._orders = []

    async def work(self):
        chance = self._chance
        await asyncio.sleep(chance.uniform(0, STORM_SECONDS / 3))
        await self._submit()
        order = chance.choice(self._orders)
        for action in chance.choice(_PLANS):
            await asyncio.sleep(chance.choice((0, 0.01, 0.1, 1, 4)))
            order.may_be_removed |= action == ActRequest.REMOVE
            is_done = await self._act(action, JobRef(cluster=order.cluster, proc=order.proc))
            order.was_removed |= is_done and action == ActRequest.REMOVE

    async def release_all(self):
        await self._act(ActRequest.RELEASE, JobRef(cluster=self._orders[0].cluster))

    async def _submit(self):
        chance, home = self._chance, self._world.stage.home
        request = NewClusterRequest(submit_key=self._key)
        cluster = (await self._call(lambda stub, auth: stub.NewCluster(request, **auth))).cluster
        runs, has_output = chance.choice(self._world.weather.runs), chance.random() < 0.3
        common = job_ad(
            User=literal(f"{self._name}@here"),
            Iwd=literal(str(home)),
            UserLog=literal(str(home / f"{self._schedd}.log")),
            RequestCpus=chance.choice((1, 1, 1, 2)),
            JobLeaseDuration=chance.choice((10, 20, 20)),
            OnExitRemove=f"NumJobCompletions >= {runs}",
            TransferExecutable="false",
            ShouldTransferFiles=literal("YES" if has_output else "NO"),
            Arguments='join(" ", Tag, NumShadowStarts, RequestCpus, Seconds)',
        )
        if chance.random() < 0.3:
            common.set("ConcurrencyLimits", "licence")
        names = [f"{self._schedd[-1]}{cluster}.{proc}" for proc in range(chance.randint(1, 3))]
        page = SubmitPage(submit_key=self._key, cluster=cluster, last=True)
        page.common.CopyFrom(to_wire(common.texts()))
        for name in names:
            seconds = chance.choice(self._world.weather.job_seconds) / runs
            own = {"Tag": literal(name), "Seconds": str(seconds)}
            page.procs.append(to_wire(own | {"Out": literal(f"{name}.out")} if has_output else own))
        await self._call(lambda stub, auth: stub.Submit(page, **auth))
        self._world.note(self._name, f"has been told that {', '.join(names)} are queued")
        self._orders = [
            Order(name, self._schedd, cluster, proc, runs, has_output)
            for proc, name in enumerate(names)
        ]
        self._world.referee.orders += self._orders

    async def _act(self, action, jobs):
        request = ActRequest(action=action, selection=Selection(ids=[jobs]))

        async def act(stub, auth):
            return [result async for page in stub.Act(request, **auth) for result in page.results]

        return any(result.outcome == ActResult.DONE for result in await self._call(act))

    async def _call(self, invoke):
        """Again and again, until it is answered."""
        while True:
            schedd = self._world.running.get(self._schedd)
            if schedd and schedd.door:
                address, token = self._world.stage.admit(schedd, self._name)
                stub = ScheddStub(Channel(self._world.network, address))
                try:
                    return await invoke(stub, {"metadata": (("authorization", f"Bearer {token}"),)})
                except grpc.aio.AioRpcError as failure:
                    if not isinstance(error := from_status(failure, "schedd"), Unreachable):
                        raise error from None
                    self._world.tally["retried call"] += 1
            await asyncio.sleep(self._chance.uniform(0.01, 1))
