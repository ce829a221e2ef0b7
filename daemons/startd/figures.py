"""The machine, as its metrics give it."""

from kuntur._daemon.figures import Figures
from kuntur._job.slot_states import use_of
from kuntur.daemons.startd.machine import Machine


def machine_figures(machine: Machine) -> Figures:
    cores = dict.fromkeys(("jobs", "backfill", "owner", "idle", "drained"), 0)
    for slot in machine:
        state, _ = slot.state.value
        free = slot.free["Cpus"]
        lent = min(free, machine.lending.cores_used(slot)) if state == "Backfill" else 0
        cores["backfill"] += lent
        cores[use_of(state)] += free - lent
    resting = machine.rests.current is not None
    return {"resting": resting, **{f"cores:{use}": count for use, count in cores.items()}}
