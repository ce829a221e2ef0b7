"""Simulated sweeps, on which the black-hole detector decides as it does in the schedd.

`python -m tests.daemons.schedd.sweeps SEEDS` prints the figures in docs/black-holes.md.
"""

import heapq
import sys
from collections import Counter
from itertools import count
from random import Random
from statistics import median

from kuntur.daemons.schedd.black_holes import BlackHoles, Outcome

QUICK = 10
REST = 600


class Sweep:
    """`fate(row, node, now)` gives how long a job runs, and whether it then succeeds."""

    def __init__(self, seed, nodes, rows, fate, window=None):
        """`nodes` has each one's slots. With a `window`, only so many jobs are idle at a time."""
        self.random = Random(seed)
        self.free, self.fate, self.window = dict(nodes), fate, window or rows
        self.waiting = list(range(rows))
        self.now, self.rests, self.started, self.failures = 0.0, [], [], Counter()
        self.trials, self._tried = 0, set()
        self._back_at = dict.fromkeys(nodes, 0.0)
        self._ends, self._serial = [], count()
        self.holes = BlackHoles(QUICK, self.random.randrange, self._steer, self._rest)

    def run(self, until=float("inf"), rests=float("inf")):
        tick = int(self.now) + 1
        while (self.waiting or self._ends) and self.now < until and len(self.rests) < rests:
            self._match()
            if self._ends and self._ends[0][0] <= tick:
                self.now, _, row, node, ok = heapq.heappop(self._ends)
                self.free[node] += 1
                self.failures[node] += not ok
                self.holes.note_end(row, Outcome.SUCCESS if ok else Outcome.FAILURE, self.now)
            else:
                self.now, tick = tick, tick + 1
                self.holes.pass_time(self.now)
        return self

    def _match(self):
        """As the negotiator does, this prefers some machines steadily: the first ones."""
        while self.waiting:
            available = [node for node, back in self._back_at.items() if back <= self.now]
            avoided = self.holes.avoided("shape")
            wanted = [node for node in available if node not in avoided] or available
            node = next((node for node in wanted if self.free[node]), None)
            if node is None:
                return
            if node in avoided:
                self.holes.dismiss("shape", node, self.now)
            idle = min(self.window, len(self.waiting))
            is_drawn = self.holes.is_experiment("shape", node)
            row = self.waiting.pop(self.random.randrange(idle) if is_drawn else 0)
            self.holes.note_start(row, "shape", node, self.now)
            seconds, ok = self.fate(row, node, self.now)
            end = self.now + seconds * self.random.uniform(0.8, 1.2)
            heapq.heappush(self._ends, (end, next(self._serial), row, node, ok))
            self.free[node] -= 1
            self.started.append(row)

    def _steer(self, shape):
        on_trial = set(self.holes._trials.get(shape, ()))
        self.trials += len(on_trial - self._tried)
        self._tried = on_trial

    def _rest(self, node, _charge):
        self.rests.append(node)
        self._back_at[node] = self.now + REST


# Whether a row is broken, given a number from 0 to 1 that is the sweep's own.
PATTERNS = {
    "every row": lambda row, x: True,
    "a range": lambda row, x: 150 * x <= row < 150 * x + 200,
    "all but the first rows": lambda row, x: row > 40 * x,
    "every other row": lambda row, x: row % 2 == 0,
    "a random third": lambda row, x: hash((row, x)) % 3 == 0,
    "a random half": lambda row, x: hash((row, x)) % 2 == 0,
    "a range, then every third row": lambda row, x: row < 20 * x or row % 3 == 0,
}


def sweep(seed, pattern=None, hole=False, seconds=None, rows=400):
    """On two to five machines, of which the first may fail every job."""
    random = Random(f"pool {seed}")
    nodes = {f"node{n}": random.choice([1, 4, 16]) for n in range(random.randint(2, 5))}
    lasts, fails_in = seconds or random.choice([0.1, 3, 60]), random.choice([0.02, 0.5, 5])
    window, x = random.choice([None, None, 1, 10]), random.random()

    def fate(row, node, _now):
        if (hole and node == "node0") or (pattern and PATTERNS[pattern](row, x)):
            return fails_in, False
        return lasts, True

    return Sweep(seed, nodes, rows, fate, window)


def main(seeds):
    for pattern in PATTERNS:
        trials = rests = 0
        for seed in range(seeds):
            done = sweep(seed, pattern).run()
            trials, rests = trials + done.trials, rests + len(done.rests)
        print(f"broken: {pattern}: {seeds} sweeps, {trials} trials, {rests} rests")
    for seconds in (0.1, 3, 60, 3600):
        sweeps = (sweep(n, hole=True, seconds=seconds, rows=50_000) for n in range(seeds // 10))
        done = [each.run(rests=1) for each in sweeps]
        lost = [each.failures["node0"] for each in done]
        print(
            f"black hole, {seconds} s jobs: {sum(bool(each.rests) for each in done)} of "
            f"{len(done)} rested, after {median(each.now for each in done):.0f} s; "
            f"jobs lost: {median(lost)}, at most {max(lost)}"
        )


if __name__ == "__main__":
    main(int(sys.argv[1]))
