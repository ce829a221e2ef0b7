"""One seed's pool: its daemons' lives, its users, and the trace of all that happens."""

import asyncio
import random
import traceback
from collections import Counter

from kuntur.v1.execution_pb2 import ScheddMessage
from tests.simulation.faults import Faults, is_news
from tests.simulation.loop import Loop, Process, Violation, current_process
from tests.simulation.network import KEEPALIVE_SECONDS, Network
from tests.simulation.referee import Referee
from tests.simulation.stage import CORES, SCHEDDS
from tests.simulation.trace import describe
from tests.simulation.users import User
from tests.simulation.weather import STORM_SECONDS, WEATHERS

_DRAIN_SECONDS = 400
_LOOK_SECONDS = 2


class Life(Process):
    # Each is set when the daemon gets that far.
    core = database = door = launcher = None

    def __init__(self, name, world):
        super().__init__(name)
        self.world = world


class World:
    def __init__(self, stage, seed):
        self.stage, self.seed = stage, seed
        self.chance = random.Random(seed)
        self.weather = WEATHERS[seed % len(WEATHERS)]
        self.loop = Loop(lambda: self.faults.thread_delay(current_process()))
        self.network = Network(self)
        self.faults = Faults(self)
        self.referee = Referee(self)
        self.databases = {}
        self.lives = []
        self.running = {}
        # How often each kind of fault and of ending came about.
        self.tally = Counter()
        self.violation = None
        self._trace = []

    def run(self):
        self.stage.world = self
        self.stage.clear()
        random.seed(f"daemons {self.seed}")
        try:
            self.loop.run(self._play())
        except Violation as violation:
            self.violation = violation
        return self

    def trace(self):
        return [f"{when:9.4f} {who:10} {describe(what)}" for when, who, what in self._trace]

    def report(self, lines=None):
        """The end of the trace, and the verdict."""
        text = self.trace()[-(lines or 0) :]
        if self.violation and (cause := self.violation.__cause__):
            text.append("".join(traceback.format_exception(cause)))
        text.append(f"seed {self.seed}: {self.violation or 'every promise was kept'}")
        if lines:
            text.append(f"for the whole trace: python -m tests.simulation --seed {self.seed}")
        return "\n".join(text)

    def note(self, who, what):
        if not self.loop.is_over:
            self._trace.append((self.loop.now, who, what))

    def latency(self):
        return self.chance.uniform(0.0001, 0.002)

    def overhear(self, connection, sender, receiver, message):
        if is_news(message):
            self.note(sender.name, (receiver.name, message))
            if type(message) is ScheddMessage:
                for order in message.orders:
                    if order.HasField("activate"):
                        self.referee.note_activation(sender.name, order.activate.attempt)
            self.faults.on_news(connection)

    def note_arrival(self, connection, message):
        if is_news(message):
            self.faults.on_news(connection)

    def start(self, name):
        self.running[name] = life = Life(name, self)
        self.lives.append(life)
        self.note(name, "starts")
        self.loop.spawn(life, self.stage.serve(name))

    def crash(self, life, seconds, *, silently):
        self.loop.stop_process(life)
        del self.running[life.name]
        self.network.lose(life, silently=silently)
        if life.launcher:
            self.loop.outside(0 if silently else 0.1, life.launcher.kill_all)
        self.loop.outside(seconds, self.start, life.name)

    def freeze(self, life, seconds):
        self.loop.stop_process(life)
        self.loop.outside(seconds, self.loop.continue_process, life)
        if seconds > KEEPALIVE_SECONDS:
            # What has reached its sockets by then is still there when it wakes.
            for connection in self.network.of(life):
                self.loop.outside(KEEPALIVE_SECONDS, connection.sever, 0, 0)

    async def _play(self):
        for name in ("collector", "negotiator", *SCHEDDS, *CORES):
            self.start(name)
        users = [User(self, number) for number in range(self.chance.randint(1, 3))]
        working = [self.loop.spawn(Process("user"), user.work()) for user in users]
        await asyncio.sleep(STORM_SECONDS + 1)
        await asyncio.sleep(self.faults.calm_at + 1 - self.loop.now)
        self.note("FAULT", "no more")
        deadline = self.loop.now + _DRAIN_SECONDS
        while left := self.referee.leftovers() or [each for each in working if not each.done()]:
            if self.loop.now > deadline:
                self.loop.fail(f"a leak: {_DRAIN_SECONDS} s after the last fault, there is {left}")
            if all(each.done() for each in working) and self.referee.has_held_jobs():
                for user in users:
                    await user.release_all()
            await asyncio.sleep(_LOOK_SECONDS)
        self.referee.check_endings()
