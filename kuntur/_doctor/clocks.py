"""Certificates, tokens and match tickets all go by the time of day."""

from collections.abc import Iterator
from contextlib import suppress

from kuntur._config.knobs import ScheddSettings
from kuntur._doctor.findings import Finding, advice, ok, problem
from kuntur._doctor.patient import OWN_TIMES, Patient

# The life of a match's ticket.
_SLACK_SECONDS = 30
_SYNCHRONISE = "run `sudo timedatectl set-ntp true`, or install chrony"


def synchronised(patient: Patient) -> Iterator[Finding]:
    if patient.is_synchronised:
        yield ok("the clock is synchronised")
    elif patient.is_synchronised is not None:
        fix = f"{_SYNCHRONISE}; in a container, do so on its host"
        yield advice("nothing keeps the clock synchronised", fix)


def set_back(patient: Patient) -> Iterator[Finding]:
    if not patient.has_pool:
        return
    spool, leads = patient.configured(ScheddSettings)[0].spool, {}
    for path in (patient.pool.keys / "ca.pem", spool / "queue.sqlite", spool / "queue.sqlite-wal"):
        with suppress(OSError):
            leads[path] = path.stat().st_mtime - patient.clock()
    if not leads:
        return
    latest = max(leads, key=leads.__getitem__)
    if leads[latest] > _SLACK_SECONDS:
        yield problem(
            f"{latest} is dated {leads[latest]:,.0f} s from now, so the clock has gone back",
            f"{_SYNCHRONISE}; if this clock is right, check the file server's",
        )
    else:
        yield ok("the clock is not behind the keys or the queue")


def against_manager(patient: Patient) -> Iterator[Finding]:
    if not isinstance(lead := patient.lead_on_manager, float):
        return
    if abs(lead) <= _SLACK_SECONDS:
        yield ok("the clock agrees with the central manager's")
    else:
        yield problem(
            f"the clock is {abs(lead):,.0f} s {'ahead of' if lead > 0 else 'behind'} the central "
            "manager's",
            f"on both machines, {_SYNCHRONISE}",
        )


def skew(patient: Patient) -> Iterator[Finding]:
    """The collector dates each ad as it comes. An earlier time in one proves nothing."""
    leads: dict[str, int] = {}
    for ad in patient.dated_ads:
        lead = max(map(ad.integer, OWN_TIMES)) - ad.integer("LastHeardFrom", int(patient.clock()))
        machine = ad.string("Machine")
        leads[machine] = max(lead, leads.get(machine, lead))
    if ahead := [machine for machine, lead in leads.items() if lead > _SLACK_SECONDS]:
        worst = max(ahead, key=leads.__getitem__)
        others = f", and {len(ahead) - 1:,} more are ahead too" if ahead[1:] else ""
        yield problem(
            f"the clock of {worst} is, or was, {leads[worst]:,} s ahead of the collector's{others}",
            f"on each machine, {_SYNCHRONISE}, and then restart its daemons",
        )
    elif leads:
        yield ok("no daemon's ad is dated ahead of the collector's clock")
