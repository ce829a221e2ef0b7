"""Where the real daemons meet the fakes: a pool's folder, and each thing that is replaced."""

import gc
import logging
import os
import random
import runpy
import shutil
import sqlite3
import sys
import time
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch
from zlib import crc32

import grpc
import jwt
import structlog

from kuntur._config.families import Family
from kuntur._daemon import life
from kuntur._daemon.database import Database
from kuntur._pool.directory import PoolDirectory
from kuntur._pool.setup import prepare_pool
from kuntur._rpc.streams import greeting
from kuntur.daemons.collector.attached import Attached
from kuntur.daemons.collector.clock import AwakeClock
from kuntur.daemons.collector.service import CollectorService
from kuntur.daemons.negotiator.negotiator import Negotiator
from kuntur.daemons.negotiator.rules import Rules
from kuntur.daemons.schedd.accounts import Account
from kuntur.daemons.schedd.schedd import Schedd
from kuntur.daemons.startd.startd import Startd
from tests.simulation import launcher, network
from tests.simulation.loop import current_process

CORES = {"startd.n1": 2, "startd.n2": 2, "startd.n3": 1}
SCHEDDS = ("schedd.a", "schedd.b")
_EPOCH = 1_800_000_000
_UPTIME = 1000
_CONFIG = """
DOCKER =
SINGULARITY =
FULL_HOSTNAME = pool
UID_DOMAIN = here
FILESYSTEM_DOMAIN = here
MEMORY = 1000
STARTD_DETECT_GPUS = false
POLLING_INTERVAL = 60
LICENCE_LIMIT = 2
n3.NUM_SLOTS = 1
"""


class _Database(sqlite3.Connection):
    """In memory. It outlives its daemon, and holds just what was committed."""

    def close(self):
        pass

    def __exit__(self, *exception):
        wrote = self.in_transaction
        super().__exit__(*exception)
        if wrote:
            self.world.faults.after_commit(current_process())


class _NoCgroups:
    def __init__(self, *_):
        pass

    def configure(self, _launcher):
        pass

    async def maintain(self, _launcher):
        pass

    def attributes(self):
        return {}


class Stage:
    """Serves one world after another."""

    def __init__(self, folder):
        self.world = None
        self.pool = PoolDirectory(folder / "pool")
        self.home = folder / "home"
        self._mains = {}

    def prepare(self):
        lines = [_CONFIG]
        for name in (*SCHEDDS, *CORES):
            kind, _, local = name.partition(".")
            lines.append(f"{local}.{kind.upper()}_NAME = {local}")
            lines.append(f"{local}.NUM_CPUS = {CORES.get(name, 1)}")
            lines.append(f"{local}.SPOOL = $(LOCAL_DIR)/spool/{local}")
        (config := self.home.with_name("simulated.conf")).write_text("\n".join(lines))
        prepare_pool(self.pool, str(config), {})
        for kind in ("collector", "negotiator", "schedd", "startd"):
            with patch.object(life, "run_daemon") as run_daemon:
                runpy.run_module(f"kuntur.daemons.{kind}")
            self._mains[kind] = run_daemon.call_args.args[1:]
        self._made = set(os.listdir(self.pool.run))

    def clear(self):
        gc.collect()
        for folder in (self.home, self.execute):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
        for name in set(os.listdir(self.pool.run)) - self._made:
            os.unlink(self.pool.run / name)

    @property
    def execute(self):
        return self.pool.path / "execute"

    async def serve(self, name):
        """What `python -m kuntur.daemons.KIND --local-name NAME` runs."""
        kind, _, local_name = name.partition(".")
        schema, serve = self._mains[kind]
        await serve(life.Daemon(kind, schema, self.pool, local_name or None))

    def admit(self, process, user):
        """The address and token that a daemon's door gives."""
        answer = process.door(user, False)
        return answer["address"], answer["token"]

    def replacements(self):
        return self._clocks() | self._machine() | self._wires() | self._records() | _shortcuts()

    def _clocks(self):
        def steady():
            return self.world.loop.now if self.world else 0.0

        return {
            "time.time": lambda: _EPOCH + steady(),
            "time.monotonic": steady,
            "time.clock_gettime": lambda _clock: _UPTIME + steady(),
            "time.localtime": lambda when=None: time.gmtime(when or time.time()),
            "kuntur.daemons.collector.service.AwakeClock": lambda: AwakeClock(steady),
            # As seldom as the collector's clock allows, since ticks would be most of the work.
            "kuntur.daemons.collector.service.TICK_SECONDS": 0.39,
        }

    def _machine(self):
        async def sample(*_):
            pass

        def open_database(database, path, _version, schema, connect=sqlite3.connect, **_):
            world = self.world
            if path not in world.databases:
                world.databases[path] = db = connect(":memory:", factory=_Database)
                db.world = world
                db.create_function("randomblob", 1, random.randbytes)
                db.executescript(schema)
            database.path = path
            database._db = current_process().database = world.databases[path]

        return {
            # So that small submits too are staged over several commits, with faults in between.
            "kuntur.daemons.schedd.journal.JOBS_PER_COMMIT": 2,
            "kuntur.daemons.schedd.submit_service.JOBS_PER_COMMIT": 2,
            "kuntur.daemons.schedd.submit_service._ADMITTED_AT_ONCE": 1,
            "os.urandom": random.randbytes,
            "resource.setrlimit": lambda *_: None,
            (Database, "__init__"): open_database,
            "sqlite3.connect": lambda path: self.world.databases[path],
            "kuntur._execute.site.Launcher": launcher.Launcher,
            "kuntur._launcher.jobs.spawn": launcher.spawn,
            "kuntur._launcher.jobs.Job": launcher.Execution,
            "kuntur._machine.facts.attributes": dict,
            "kuntur._machine.free_disk_kb": lambda _path: 1 << 30,
            "kuntur.daemons.startd.probe.Probe.sample": sample,
            "kuntur.daemons.startd.enforcement.Enforcement": _NoCgroups,
            # Sets of these would otherwise be in the order of their addresses.
            (Attached, "__hash__"): lambda stream: crc32(stream.peer.encode()),
            (Account, "__hash__"): lambda account: crc32(account.submitter.encode()),
        }

    def _wires(self):
        async def open_door(_daemon, answer=None, obey=None):
            current_process().door = answer

        def route(stream, mail, route=Attached._route):
            self.world.faults.carry(mail, lambda copy: route(stream, copy))

        def greeting_of_any_release(*capabilities):
            return greeting(*capabilities if self.world.chance.random() < 0.5 else ())

        return {
            "kuntur.daemons.schedd.startd_service.greeting": greeting_of_any_release,
            "grpc.aio.secure_channel": lambda to, *_: network.Channel(self.world.network, to),
            "grpc.aio.server": lambda interceptors, **_: network.Server(
                self.world.network, interceptors
            ),
            "grpc_reflection.v1alpha.reflection.enable_server_reflection": lambda *_: None,
            (life.Daemon, "open_door"): open_door,
            (Attached, "_route"): route,
        }

    def _records(self):
        """Each process keeps its daemon's main object, for the referee to look into."""

        def recording(initialize):
            def record(core, *args, **kwargs):
                initialize(core, *args, **kwargs)
                current_process().core = core

            return record

        cores = (CollectorService, Negotiator, Schedd, Startd)
        return {(each, "__init__"): recording(each.__init__) for each in cores}

    def log(self, _logger, level, entry):
        if process := current_process():
            self.world.note(process.name, entry)
            if level in ("error", "exception"):
                self.world.loop.fail(f"{process.name} logged an error: {entry}", sys.exception())
        raise structlog.DropEvent


def _shortcuts():
    """Each of these would work out the same answer at every start of a daemon."""
    return {
        (life.Daemon, "_read"): _remembering(life.Daemon._read, lambda daemon: daemon.instance),
        (Family, "words"): cache(Family.words),
        (Rules, "read"): _remembering(Rules.read, lambda _settings, config: config),
        (jwt, "decode"): _remembering(jwt.decode, lambda text, *_, **how: (text, repr(how))),
        (grpc, "ssl_channel_credentials"): cache(grpc.ssl_channel_credentials),
    }


def _remembering(function, key_of):
    answers = {}

    def remember(*args, **kwargs):
        if (key := key_of(*args, **kwargs)) not in answers:
            answers[key] = function(*args, **kwargs)
        return answers[key]

    return remember


@contextmanager
def staged():
    with ExitStack() as stack:
        memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
        stage = Stage(Path(stack.enter_context(TemporaryDirectory(dir=memory))))
        stack.callback(random.setstate, random.getstate())
        stack.callback(structlog.configure, **structlog.get_config())
        structlog.configure(
            processors=[stage.log],
            wrapper_class=structlog.make_filtering_bound_logger(logging.INFO),
        )
        for target, fake in stage.replacements().items():
            is_named = isinstance(target, str)
            stack.enter_context(patch(target, fake) if is_named else patch.object(*target, fake))
        stage.prepare()
        # A world is all garbage at its end, and none before. Looking sooner takes a tenth longer.
        gc.disable()
        stack.callback(gc.enable)
        gc.freeze()
        stack.callback(gc.unfreeze)
        yield stage
