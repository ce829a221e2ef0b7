"""What goes wrong, and when. Most faults come while something is under way."""

from copy import deepcopy

from kuntur.v1.collector_pb2 import Notice, Report
from kuntur.v1.execution_pb2 import ScheddMessage, StartdMessage
from tests.simulation.loop import Killed
from tests.simulation.network import KEEPALIVE_SECONDS
from tests.simulation.weather import OF_STREAMS, STORM_SECONDS

_HICCUPS = (0.05, 0.5, 2, 8)


def is_news(message):
    """As against a heartbeat, or changes to ads."""
    if (kind := type(message)) is StartdMessage:
        return bool(message.reports) or message.HasField("hello")
    if kind is ScheddMessage:
        return bool(message.orders)
    return bool(message.mail) if kind is Report or kind is Notice else True


class Faults:
    def __init__(self, world):
        self._world, self._loop, self._chance = world, world.loop, world.chance
        self._weather = world.weather
        self._left = world.weather.most_faults
        self.calm_at = STORM_SECONDS
        for _ in range(self._chance.choice(self._weather.surprises)):
            self._loop.outside(self._chance.uniform(0, STORM_SECONDS), self._out_of_the_blue)

    def on_news(self, connection):
        """A message is being sent or taken."""
        weather = self._weather
        if self._strikes(weather.rate if connection.is_control else weather.rate_elsewhere / 2):
            self._soon(self._strike, connection)

    def thread_delay(self, process):
        if self._strikes(self._weather.rate_elsewhere / 4):
            if "crash" in self._weather.faults:
                self._soon(self._afflict, process, "crash")
            return self._chance.choice(_HICCUPS) / 4
        return self._chance.uniform(0.0002, 0.004)

    def after_commit(self, process):
        """Nothing that waited for the commit has been logged, answered or sent."""
        may_crash = self._loop.in_thread and "crash" in self._weather.faults
        if may_crash and self._strikes(self._weather.rate / 4):
            self._afflict(process, "crash after a commit")
            raise Killed

    def carry(self, mail, route):
        if self._loop.now > STORM_SECONDS or self._chance.random() >= self._weather.mail_rate:
            route(mail)
            return
        fate = self._chance.choice(("lost", "late", "late", "repeated", "repeated"))
        self._note(f"{fate} mail", f"{mail.WhichOneof('body')} for {mail.recipient}")
        if fate != "lost":
            delay = self._lasting(self._chance.choice(_HICCUPS))
            self._loop.call_later(delay, route, deepcopy(mail))
        if fate == "repeated":
            route(mail)

    def _strikes(self, rate):
        if self._loop.now > STORM_SECONDS or not self._left or self._chance.random() >= rate:
            return False
        self._left -= 1
        return True

    def _soon(self, fault, *details):
        steps = self._chance.choice((1, self._chance.randint(1, 20)))
        self._loop.after_steps(steps, lambda: fault(*details))

    def _out_of_the_blue(self):
        if connections := list(self._world.network.connections):
            weights = [8 if each.is_control else 1 for each in connections]
            self._strike(*self._chance.choices(connections, weights))

    def _strike(self, connection):
        if self._loop.now > STORM_SECONDS:
            return
        if (kind := self._chance.choice(self._weather.faults)) in OF_STREAMS:
            self._disturb(connection, kind)
        else:
            ends = (connection.client, connection.client, connection.server)
            self._afflict(self._chance.choice([end for end in ends if end.name != "user"]), kind)

    def _afflict(self, process, kind):
        if process.is_stopped or self._loop.now > STORM_SECONDS:
            return
        seconds, world = self._lasting(self._chance.choice(self._weather.outages)), self._world
        self._note(kind, f"{process.name} for {seconds} s")
        if kind == "freeze":
            world.freeze(process, seconds)
        elif kind == "partition":
            cuts = world.network.cut_until
            cuts[process.name] = max(cuts.get(process.name, 0), self._loop.now + seconds)
        else:
            world.crash(process, seconds, silently=kind == "power cut")

    def _disturb(self, connection, kind):
        if kind == "break":
            self._note(kind, connection)
            learns_in = (0, 0, 0, 0.5, KEEPALIVE_SECONDS)
            connection.sever(*(self._lasting(self._chance.choice(learns_in)) for _ in range(2)))
            return
        seconds = self._lasting(self._chance.choice(_HICCUPS))
        self._note(kind, f"{connection}, whose messages come {seconds} s late")
        if kind == "stall":
            pipe = self._chance.choice((connection.up, connection.down))
        else:
            # The client gives up and dials again, while what it sent is still on its way.
            pipe = connection.up
            connection.reset_client()
        pipe.stalled_until = self._loop.now + seconds

    def _lasting(self, seconds):
        self.calm_at = max(self.calm_at, self._loop.now + seconds)
        return seconds

    def _note(self, kind, detail):
        self._world.tally[kind] += 1
        self._world.note("FAULT", f"{kind}: {detail}")
