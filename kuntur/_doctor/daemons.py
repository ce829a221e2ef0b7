"""Whether a running pool's daemons can be reached."""

from collections.abc import Iterator

from kuntur._doctor.findings import Finding, advice, described, ok, problem
from kuntur._doctor.patient import Patient
from kuntur._pool.door import NoAnswer
from kuntur._pool.systemd import logout_warning


def doors(patient: Patient) -> Iterator[Finding]:
    pool = patient.pool
    if not patient.doors:
        if patient.other_owner is None:
            yield ok(f"no pool is running in {pool.path}")
        return
    master = patient.doors["master"]
    if isinstance(master, NoAnswer):
        yield problem(master.cause, f"run `{pool.command('down')}`, and start the pool again")
        return
    answering = [name for name, door in patient.doors.items() if not isinstance(door, NoAnswer)]
    yield ok(f"these answer: {', '.join(answering)}")
    for name, state in master["daemons"].items():
        door, log = patient.doors.get(name), f"see the {name}'s log"
        last_exit = f" (last exit: {state['last_exit']})" if state["last_exit"] else ""
        if state["off"]:
            yield advice(f"the {name} is off", f"start it with `{pool.command(f'on -{name}')}`")
        elif isinstance(door, NoAnswer):
            fix = f"{log}, and run `{pool.command(f'restart -fast -{name}')}`"
            yield problem(door.cause + last_exit, fix)
        elif name == "startd" and patient.can_query and not patient.slot:
            yield advice("the collector lists no slot of the startd", log)
        elif state["restarts"]:
            yield advice(f"the {name} has had to be restarted{last_exit}", log)


def calls(patient: Patient) -> Iterator[Finding]:
    for service, failure in patient.calls.items():
        if failure:
            fix = (
                "mend any fault in the keys or the clock, and see that no firewall closes loopback"
            )
            yield problem(*described(failure, fix))
        else:
            yield ok(f"the {service} takes an authenticated call")


def logout(patient: Patient) -> Iterator[Finding]:
    master = patient.doors.get("master")
    if isinstance(master, dict) and (warning := logout_warning(master["pid"], patient.root)):
        yield advice(warning.cause, warning.remedy)
