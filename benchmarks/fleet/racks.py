"""The processes that hold the simulated startds, and how the benchmark steers them."""

import asyncio
import multiprocessing
import os
import resource
import signal
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from multiprocessing.connection import Connection
from typing import Literal

import psutil

from benchmarks.errors import BenchmarkError
from benchmarks.fleet.startd import Startd, Tally, Way
from benchmarks.slot_ads import DOMAIN, Texts, slot_ads
from kuntur._daemon.garbage import keep_collecting
from kuntur._pool.directory import PoolDirectory
from kuntur._pool.keys import TOKENS
from kuntur._rpc.channels import Credentials
from kuntur._rpc.identity import Identity, Service
from kuntur._rpc.tokens import Signer

_PER_RACK = 2000
# Real startds have a processor each. One process that begins every handshake at once ends none.
DIALS_AT_ONCE = 200
_SAMPLE_ADS = 1000
_SPARE_DESCRIPTORS = 200
_TOKEN_SECONDS = 7 * 86400

Command = Literal["connect", "drop", "end jobs", "tally"]


class Fleet:
    def __init__(self, pipes: list[Connection], processes: list[psutil.Process]) -> None:
        self.processes = processes
        self._pipes = pipes

    def tell(self, command: Command) -> Tally:
        """Returns what has happened so far, and the longest wait since it was last asked."""
        try:
            for pipe in self._pipes:
                pipe.send(command)
            tallies = [pipe.recv() for pipe in self._pipes]
        except (EOFError, OSError):
            raise BenchmarkError("a process of simulated startds has died") from None
        counts = sum((each.counts for each in tallies), Counter[str]())
        return Tally(counts, max(each.longest_unrenewed for each in tallies))


def check_descriptors(startds: int) -> None:
    needed = max(startds, 2 * min(startds, _PER_RACK)) + _SPARE_DESCRIPTORS
    if 0 <= (limit := resource.getrlimit(resource.RLIMIT_NOFILE)[1]) < needed:
        raise BenchmarkError(
            f"{startds:,} startds need {needed:,} open files, and the hard limit is {limit:,}; "
            "raise it with `ulimit -Hn`, or give fewer with --startds"
        )


@contextmanager
def fleet_of(pool: PoolDirectory, startds: int, cores: int) -> Iterator[Fleet]:
    """They are ready to connect. Each has one partitionable slot of so many cores."""
    context = multiprocessing.get_context("spawn")
    pipes, processes = [], []
    try:
        for first in range(0, startds, _PER_RACK):
            ours, theirs = context.Pipe()
            numbers = range(first, min(first + _PER_RACK, startds))
            process = context.Process(target=_run_rack, args=(theirs, pool, numbers, cores))
            process.start()
            theirs.close()
            pipes.append(ours)
            processes.append(process)
        fleet = Fleet(pipes, [psutil.Process(each.pid) for each in processes])
        fleet.tell("tally")
        yield fleet
    finally:
        for process in processes:
            process.kill()
            process.join()


def _run_rack(pipe: Connection, pool: PoolDirectory, numbers: range, cores: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    asyncio.run(_obey(pipe, pool, numbers, cores))


async def _obey(pipe: Connection, pool: PoolDirectory, numbers: range, cores: int) -> None:
    tally, models = Tally(), _models(cores)
    signer = Signer((pool.keys / "signing.key").read_bytes())
    ways, dials = {}, {service: asyncio.Semaphore(DIALS_AT_ONCE) for service in Service}
    for number in numbers:
        name, model = f"node{number}.{DOMAIN}", models[number % len(models)]
        startd = Startd(name, *(_renamed(ad, name) for ad in model), tally)
        ways[startd] = [
            Way(pool.last_address(service), _credentials(pool, signer, name, service), its_dials)
            for service, its_dials in dials.items()
        ]
    keep_collecting(asyncio.get_running_loop())
    async with asyncio.TaskGroup() as tasks:
        while True:
            try:
                command = await asyncio.to_thread(pipe.recv)
            except EOFError:
                os._exit(1)
            for startd in ways if command != "tally" else ():
                if command == "connect":
                    tasks.create_task(startd.run(*ways[startd]))
                elif command == "drop":
                    startd.drop_connections()
                else:
                    startd.end_jobs()
            pipe.send(tally)
            tally.longest_unrenewed = 0.0


def _credentials(pool: PoolDirectory, signer: Signer, name: str, service: Service) -> Credentials:
    """With a token of its own, as joining gives, so that it is checked as a joined node is."""
    identity = Identity(name, frozenset(TOKENS["startd"][service]), grant=name)
    token = signer.token(identity, service, time.time() + _TOKEN_SECONDS)
    return Credentials(service, (pool.keys / "ca.pem").read_bytes(), token)


def _models(cores: int) -> list[tuple[Texts, Texts]]:
    """For some kinds of machine: the empty partitionable slot, and one carved from it."""
    ads = slot_ads(_SAMPLE_ADS)
    models = []
    for parent, child in pairwise(ads):
        if "PartitionableSlot" in parent:
            empty = {name: "{}" for name in parent if name.startswith("Child")}
            sizes = {"Cpus": cores, "Memory": cores * 4096, "Disk": cores * 10**7}
            empty |= {
                f"{total}{name}": str(size)
                for name, size in sizes.items()
                for total in ("", "Total", "TotalSlot")
            }
            own = {"ParentSlotName": parent["Name"]}
            models.append((parent | empty | {"NumDynamicSlots": "0"}, child | own))
    return models


def _renamed(ad: Texts, name: str) -> Texts:
    model = ad["Machine"].strip('"')
    return {attribute: text.replace(model, name) for attribute, text in ad.items()}
