"""Carrying out the plan, a step at a time, and telling the user."""

from collections import Counter
from collections.abc import Callable, Sequence
from math import inf

from kuntur._errors import KunturError
from kuntur._glidein.folder import Folder
from kuntur._glidein.need import Estimator, Need
from kuntur._glidein.order import Bounds, Order
from kuntur._glidein.plan import Backoff, Planner
from kuntur._glidein.pool import Pool
from kuntur._glidein.slurm import Pilot, Slurm, Stage

_RENEWAL_SECONDS = 86400
_KEEP_SECONDS, _KEEP_AGAIN_SECONDS = 900, 60
_ORDINARY_REASONS = ("", "None", "Priority", "Resources")


class Controller:
    """It stores nothing that it needs: Slurm and the pool are asked what there is."""

    def __init__(
        self,
        order: Order,
        bounds: Bounds,
        folder: Folder,
        pool: Pool,
        slurm: Slurm,
        pilot_command: Sequence[str],
        say: Callable[[str], None],
        now: float,
    ) -> None:
        self._order, self._bounds, self._folder = order, bounds, folder
        self._pool, self._slurm, self._pilot_command, self._say = pool, slurm, pilot_command, say
        self._estimator = Estimator(order)
        self._planner = Planner(bounds, order.idle_time, folder.kept(now))
        self._pilots: list[Pilot] = []
        self._joined: set[int] = set()
        self._is_afoot = self._has_departures = True
        self._kept_at, self._written = -inf, frozenset[int]()
        self._trouble = self._summary = ""
        pool.renew_invitation()
        self._renewal_due = now + _RENEWAL_SECONDS

    def step(self, now: float) -> None:
        try:
            try:
                self._attend(now)
            finally:
                self._keep(now)
        except (KunturError, OSError) as error:
            self._planner.lose_sight()
            if self._trouble != (trouble := f"No pilot is submitted until this passes: {error}"):
                self._say(trouble)
            self._trouble = trouble
        else:
            if self._trouble:
                self._say("The trouble has passed.")
            self._trouble = ""

    def stop(self, now: float) -> None:
        """Running pilots are left to their jobs. A prompt restart finds the minimum still there."""
        self._folder.keep(self._planner.kept, now + self._order.idle_time)
        if pending := [each.id for each in self._slurm.pilots() if each.stage is Stage.PENDING]:
            self._slurm.cancel_pending(pending)
        pilots = self._slurm.pilots()
        running = {each.id for each in pilots if each.stage is Stage.RUNNING}
        self._say(
            f"Stopped. Pending pilots cancelled: {len(pending)}. "
            f"Running pilots, which leave when idle: {len(running)}."
        )
        joined = self._pool.joined().keys()
        self._pool.revoke_all_but({each.id for each in pilots} | joined)
        if running <= joined:
            self._pool.withdraw_invitation()

    def _attend(self, now: float) -> None:
        planner = self._planner
        if now >= self._renewal_due:
            self._pool.renew_invitation()
            self._renewal_due = now + _RENEWAL_SECONDS
        slots = self._pool.joined()
        need = self._estimator.need(self._pool.waiting(), slots, self._bounds.most)
        wanted = planner.steady(need.pilots)
        if slots.keys() - self._joined:
            planner.deaths.clear()
        self._is_afoot |= slots.keys() != self._joined
        self._joined = set(slots)

        # What Slurm last said is good enough to decide whether to ask it, but not to act on.
        plan = planner.plan(self._pilots, self._joined, wanted, now)
        is_afoot = self._is_afoot or bool(plan.submit or plan.cancel)
        # An idle controller's first look would only delay its first pilots.
        is_unsure = wanted != need.pilots and not self._pilots
        if not is_unsure and planner.should_look(is_afoot, bool(self._pilots), now):
            if not self._look(now):
                return
            plan = planner.plan(self._pilots, self._joined, wanted, now)
            self._cancel(plan.cancel, now)
            self._submit(plan.submit, now)
            planner.choose_kept(self._pilots, self._joined, now)
        self._summarise(need)

    def _look(self, now: float) -> bool:
        try:
            pilots = self._slurm.pilots()
        except KunturError as error:
            self._back_off(self._planner.silences, f"Slurm's queue cannot be listed: {error}", now)
            return False
        self._planner.silences.clear()
        alive = {pilot.id for pilot in pilots}
        gone = {pilot.id for pilot in self._pilots} - alive
        self._pilots = pilots
        self._is_afoot = any(
            pilot.stage is not Stage.PENDING and pilot.id not in self._joined for pilot in pilots
        )
        # The others left while no controller ran, which says nothing about the next pilot.
        for pilot in self._folder.logged() - alive - gone:
            self._folder.put_away_log(pilot)
        endings = {pilot: self._folder.put_away_log(pilot) for pilot in sorted(gone)}
        if failed := {pilot: words for pilot, words in endings.items() if words is not None}:
            self._mourn(failed, now)
        self._has_departures |= bool(gone)
        if self._has_departures:
            self._pool.revoke_all_but(alive | self._joined)
            self._has_departures = False
        return True

    def _mourn(self, failed: dict[int, list[str]], now: float) -> None:
        pilot, words = [*failed.items()][-1]
        who = f"Pilot {pilot}" + (f", like {len(failed) - 1} more," if len(failed) > 1 else "")
        how = "failed. Its last words are below."
        if not words:
            how = (
                "ended without a word. Either it was cancelled, or the nodes cannot write to "
                f"{self._folder.path}: then set XDG_STATE_HOME to a folder that they share."
            )
        self._back_off(self._planner.deaths, f"{who} {how}", now)
        for line in words:
            self._say(f"  {line}")
        # It may have been revoked, or signed with a key that is now retired.
        self._renewal_due = now

    def _cancel(self, ids: list[int], now: float) -> None:
        if not ids:
            return
        try:
            self._slurm.cancel_pending(ids)
        except KunturError as error:
            self._back_off(self._planner.silences, f"Pilots cannot be cancelled: {error}", now)
            return
        self._say(f"Cancelled, as no longer needed: {' '.join(map(str, ids))}.")
        self._pilots = [pilot for pilot in self._pilots if pilot.id not in ids]
        self._is_afoot = True

    def _submit(self, count: int, now: float) -> None:
        ids = []
        try:
            for _ in range(count):
                ids.append(self._slurm.submit(self._order, self._pilot_command, self._folder.path))
                self._planner.refusals.clear()
        except KunturError as error:
            self._back_off(self._planner.refusals, f"Slurm refused a pilot: {error}", now)
        if ids:
            self._say(f"Submitted: {' '.join(map(str, ids))}.")
            self._pilots += [Pilot(each, Stage.PENDING) for each in ids]
            self._planner.deaths.hold(now)
            self._is_afoot = True

    def _keep(self, now: float) -> None:
        kept = self._planner.kept
        if kept != self._written or (kept and abs(now - self._kept_at) >= _KEEP_AGAIN_SECONDS):
            self._folder.keep(kept, now + _KEEP_SECONDS)
            self._kept_at, self._written = now, kept

    def _back_off(self, backoff: Backoff, what: str, now: float) -> None:
        backoff.fail(now)
        self._say(f"{what.rstrip('.')}. The next try is in {backoff.wait} s.")

    def _summarise(self, need: Need) -> None:
        others = [pilot for pilot in self._pilots if pilot.id not in self._joined]
        pending = Counter(pilot.reason for pilot in others if pilot.stage is Stage.PENDING)
        reasons = ", ".join(sorted(pending.keys() - _ORDINARY_REASONS))
        summary = (
            f"Pilots: {len(self._joined)} in the pool, {len(others) - pending.total()} starting or "
            f"leaving, {pending.total()} pending{reasons and f' ({reasons})'}."
        )
        if need.misfits:
            summary += " Some idle jobs would not run on such a pilot; see `kuntur demand`."
        if summary != self._summary:
            self._say(summary)
        self._summary = summary
