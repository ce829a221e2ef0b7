"""Whether a running pool's daemons can be reached."""

from collections.abc import Iterator

from kuntur._client.connection import NoPool
from kuntur._doctor.findings import Finding, advice, described, ok, problem
from kuntur._doctor.patient import Patient
from kuntur._doctor.remedies import rejoin
from kuntur._errors import KunturError
from kuntur._pool.door import NoAnswer
from kuntur._pool.membership import Membership
from kuntur._pool.systemd import logout_warning
from kuntur._rpc.problems import Unreachable, Untrusted


def doors(patient: Patient) -> Iterator[Finding]:
    pool = patient.pool
    if not patient.doors:
        if patient.is_guest:
            yield problem(NoPool(pool).cause, f"start it with `{pool.command('up --detach')}`")
        elif patient.other_owner is None:
            yield ok(NoPool(pool).cause if patient.joined else f"no pool is running in {pool.path}")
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
        if service == "collector" and patient.joined:
            yield _of_manager(patient, patient.joined, failure)
        elif failure:
            fix = (
                "mend any fault in the keys or the clock, and see that no firewall closes loopback"
            )
            yield problem(*described(failure, fix))
        else:
            yield ok(f"the {service} takes an authenticated call")


def standing(patient: Patient) -> Iterator[Finding]:
    """Commands on a node show one token, and its daemon another."""
    if patient.joined and isinstance(failure := patient.lead_on_manager, KunturError):
        yield _of_manager(patient, patient.joined, failure)


def _of_manager(patient: Patient, joined: Membership, failure: KunturError | None) -> Finding:
    at = f"the collector at {joined.collector}"
    if failure is None:
        return ok(f"{at} takes the token of {joined.name}")
    fix = rejoin(patient.pool, joined)
    if isinstance(failure, Unreachable) and not isinstance(failure, Untrusted):
        fix = "run `kuntur health` on the central manager, and open that port in any firewall"
    elif "clock" in failure.cause:
        fix = f"set whichever clock is wrong; if both are right, {fix}"
    elif isinstance(failure, Untrusted):
        fix = f"check that address; if the pool was made anew, {fix}"
    return problem(f"{at} cannot be used: {failure.cause}", fix)


def logout(patient: Patient) -> Iterator[Finding]:
    master = patient.doors.get("master")
    if patient.is_guest:
        return
    if isinstance(master, dict) and (warning := logout_warning(master["pid"], patient.root)):
        yield advice(warning.cause, warning.remedy)
