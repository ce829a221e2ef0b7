"""Telling a machine that fails jobs from jobs that fail.

A run of quick failures proves nothing, since broken jobs pile up on whichever machine has a free
slot. It only opens a trial. The shape's jobs then avoid the machine, but for rounds of three that
are drawn at random: a probe, which runs there, and two controls, which run elsewhere. A probe that
does well ends the trial. If a share q of the waiting jobs is broken, in whatever pattern, a round
goes against a sound machine q(1 - q) times as often as it clears it. That is at most 1 to 4.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from math import inf

from kuntur._job.states import JobId
from kuntur.v1.execution_pb2 import Rest

# So a trial convicts a sound machine once in 5 ** 10, or ten million, at worst.
ROUNDS = 10
CONTROLS = 2
# Each job that the machine failed, and that then succeeded elsewhere, stands for a round. A broken
# job never does that. The rest must be real rounds, in case something that all jobs need was down.
_MOST_REDEEMED = 6
# The quick failures in a row that open a trial. Each needless trial multiplies them.
_PATIENCE = 4
_MOST_PATIENCE = 64
# So many controls failing in a row show that the jobs are at fault.
_FAILED_CONTROLS = 6
# These are multiples of the time that counts as quick. A control must last longer than a probe,
# since a slower machine takes longer to reach the same fault.
_CONTROL_LASTS = 3
_RECESS = 6
# While no control can start, probes go alone, after waits that double.
_FIRST_WAIT = 1.0
_LONGEST_WAIT = 3600.0
_MEMORY_SECONDS = 2 * _LONGEST_WAIT
_MOST_STREAKS = 10_000


class Outcome(Enum):
    SUCCESS = auto()
    FAILURE = auto()
    # It was evicted or refused, which says nothing.
    NONE = auto()


@dataclass(eq=False, slots=True)
class _Run:
    shape: str
    node: str
    began: float
    has_lasted: bool = False


@dataclass(slots=True)
class _Streak:
    """The quick failures of one shape on one machine, since a job that did well."""

    failures: int = 0
    since: float = inf
    patience: int = _PATIENCE
    cleared_at: float = -inf


@dataclass
class _Round:
    # How many controls go before the probe. It varies, for queues too short to draw from.
    probe_place: int
    controls: int = 0
    awaited: set[_Run] = field(default_factory=set)
    control_failed: bool = False
    probe_failed: bool = False


@dataclass(eq=False)
class _Trial:
    shape: str
    node: str
    since: float
    active_at: float
    next_probe: float
    # None from a conviction until the next probe.
    round: _Round | None
    wait: float = _FIRST_WAIT
    # From the latest probe.
    charge: Rest = field(default_factory=Rest)
    redeemed: int = 0
    probe: _Run | None = None
    admits: bool = False
    lost_rounds: int = 0
    failed_controls: int = 0
    # Controls that were counted for lasting, and could still fail.
    witnesses: set[_Run] = field(default_factory=set)

    @property
    def wants_probe(self) -> bool:
        round_ = self.round
        return bool(round_ and not round_.probe_failed and round_.controls >= round_.probe_place)

    @property
    def wants_control(self) -> bool:
        return bool(self.round and self.round.controls < CONTROLS)


class BlackHoles:
    def __init__(
        self,
        quick: float,
        draw: Callable[[int], int],
        on_steer: Callable[[str], None],
        on_conviction: Callable[[str, Rest], None],
    ) -> None:
        """`draw(n)` is random, below n. `on_steer` is told of each shape whose `avoided` changes,
        and `on_conviction` of each machine that should rest."""
        self.quick = quick
        self._draw = draw
        self._on_steer = on_steer
        self._on_conviction = on_conviction
        self._runs: dict[JobId, _Run] = {}
        # Those that time alone may yet show to be doing well.
        self._young: dict[_Run, None] = {}
        self._streaks: dict[tuple[str, str], _Streak] = {}
        # By shape, and then by machine.
        self._trials: dict[str, dict[str, _Trial]] = {}
        # For each machine, when the latest job that did well there began.
        self._did_well: dict[str, float] = {}

    def avoided(self, shape: str) -> list[str]:
        return [node for node, trial in self._trials.get(shape, {}).items() if not trial.admits]

    def is_experiment(self, shape: str, node: str) -> bool:
        """Whether the shape's next job for this machine must be drawn at random."""
        trials = self._trials.get(shape)
        if not trials:
            return False
        return node in trials or any(trial.wants_control for trial in trials.values())

    def dismiss(self, shape: str, node: str, now: float) -> None:
        """End the machine's trial, if it has one, and be slower to open the next."""
        trials = self._trials.get(shape, {})
        if trials.pop(node, None) is None:
            return
        if not trials:
            del self._trials[shape]
        patience = min(self._streak(shape, node).patience * _PATIENCE, _MOST_PATIENCE)
        self._streaks[shape, node] = _Streak(patience=patience, cleared_at=now)
        self._on_steer(shape)

    def note_start(self, job: JobId, shape: str, node: str, now: float) -> None:
        if not self.quick:
            return
        run = self._runs[job] = _Run(shape, node, now)
        self._young[run] = None
        trials = self._trials.get(shape, {})
        if trial := trials.get(node):
            if not trial.wants_probe:
                trial.wait = min(2 * trial.wait, _LONGEST_WAIT)
            trial.probe, trial.active_at = run, now
            trial.round = trial.round or _Round(0)
            self._advance(trial, now)
            return
        for trial in list(trials.values()):
            if trial.round and trial.wants_control:
                trial.round.controls += 1
                trial.round.awaited.add(run)
                self._advance(trial, now)

    def note_end(
        self,
        job: JobId,
        outcome: Outcome,
        now: float,
        charge: Rest | None = None,
        redeemed: int = 0,
    ) -> bool:
        """Return whether it was a quick failure. `charge` says whose it was, and what happened.

        `redeemed` counts the jobs like it that failed there, and have since succeeded elsewhere.
        """
        run = self._runs.pop(job, None)
        if run is None:
            return False
        self._young.pop(run, None)
        is_quick = now - run.began < self.quick
        if outcome is Outcome.SUCCESS or not (is_quick or run.has_lasted):
            self._note_doing_well(run, now)
        failed_quickly = is_quick and outcome is Outcome.FAILURE
        if failed_quickly:
            self._note_quick_failure(run, now)
        for trial in list(self._trials.get(run.shape, {}).values()):
            if trial.probe is run:
                trial.probe, trial.next_probe = None, now + trial.wait
                if trial.round and failed_quickly:
                    trial.round.probe_failed, trial.charge = True, charge or Rest()
                    trial.redeemed = min(redeemed, _MOST_REDEEMED)
            elif run in trial.witnesses:
                trial.witnesses.remove(run)
                trial.lost_rounds = max(0, trial.lost_rounds - (outcome is Outcome.FAILURE))
            else:
                _judge_control(trial, run, outcome)
            self._advance(trial, now)
        return failed_quickly

    def forget(self, job: JobId) -> None:
        if run := self._runs.get(job):
            self.note_end(job, Outcome.NONE, run.began)

    def pass_time(self, now: float) -> None:
        for run in list(self._young):
            age = now - run.began
            if age < self.quick:
                break
            if not run.has_lasted:
                run.has_lasted = True
                self._note_doing_well(run, now)
            if age >= _CONTROL_LASTS * self.quick:
                del self._young[run]
                for trial in self._trials.get(run.shape, {}).values():
                    if _judge_control(trial, run, Outcome.SUCCESS):
                        trial.witnesses.add(run)
        for trial in [trial for trials in self._trials.values() for trial in trials.values()]:
            if not self.quick or now > trial.active_at + _MEMORY_SECONDS:
                self.dismiss(trial.shape, trial.node, now)
                del self._streaks[trial.shape, trial.node]
            else:
                self._advance(trial, now)

    def _note_doing_well(self, run: _Run, now: float) -> None:
        """A job that began before the failures did says nothing of the machine as it is now."""
        key = run.shape, run.node
        if trials := self._trials.get(run.shape):
            trial = trials.get(run.node)
            if trial and (run.began >= trial.since or run is trial.probe):
                self.dismiss(*key, now)
        if run.node in self._did_well:
            self._did_well[run.node] = max(self._did_well[run.node], run.began)
        if (streak := self._streaks.get(key)) and run.began >= streak.since:
            streak.failures, streak.since = 0, inf
            if now > streak.cleared_at + _MEMORY_SECONDS:
                del self._streaks[key]

    def _note_quick_failure(self, run: _Run, now: float) -> None:
        if run.node in self._trials.get(run.shape, ()):
            return
        streak = self._streak(run.shape, run.node)
        streak.failures += 1
        streak.since = min(streak.since, run.began)
        if streak.failures >= streak.patience:
            # The controls go first, so that a pool of one machine keeps its jobs in order.
            trial = _Trial(
                run.shape, run.node, streak.since, now, now + _FIRST_WAIT, _Round(CONTROLS)
            )
            self._trials.setdefault(run.shape, {})[run.node] = trial
            self._did_well.setdefault(run.node, -inf)
            self._on_steer(run.shape)

    def _streak(self, shape: str, node: str) -> _Streak:
        streak = self._streaks[shape, node] = self._streaks.pop((shape, node), _Streak())
        if len(self._streaks) > _MOST_STREAKS:
            del self._streaks[next(iter(self._streaks))]
        return streak

    def _advance(self, trial: _Trial, now: float) -> None:
        if trial.failed_controls >= _FAILED_CONTROLS:
            self.dismiss(trial.shape, trial.node, now)
            return
        round_ = trial.round
        if round_ and round_.probe_failed and round_.controls == CONTROLS and not round_.awaited:
            trial.lost_rounds += not round_.control_failed
            trial.round = _Round(self._draw(CONTROLS + 1))
            if trial.lost_rounds + trial.redeemed >= ROUNDS:
                self._convict(trial, now)
        admits = trial.probe is None and (trial.wants_probe or now >= trial.next_probe)
        if admits != trial.admits:
            trial.admits = admits
            self._on_steer(trial.shape)

    def _convict(self, trial: _Trial, now: float) -> None:
        """The trial stays open, to keep the shape away and to test the machine when it is back."""
        if self._did_well[trial.node] < trial.since:
            self._on_conviction(trial.node, trial.charge)
        trial.round, trial.lost_rounds, trial.since = None, 0, now
        trial.witnesses.clear()
        trial.wait = max(trial.wait, _RECESS * self.quick)
        trial.next_probe = now + trial.wait


def _judge_control(trial: _Trial, run: _Run, outcome: Outcome) -> bool:
    """Return whether the trial was waiting for this one."""
    if not trial.round or run not in trial.round.awaited:
        return False
    trial.round.awaited.remove(run)
    if outcome is Outcome.NONE:
        trial.round.controls -= 1
    elif outcome is Outcome.FAILURE:
        trial.round.control_failed, trial.redeemed = True, 0
        trial.failed_controls += 1
    else:
        trial.failed_controls = 0
    return True
