"""Whether backfill, if it is on, can run and does."""

from collections.abc import Iterator

from kuntur._boinc.checks import checked_launch, why_nothing_is_lent
from kuntur._config.knobs import MasterSettings, StartdSettings
from kuntur._doctor.findings import Finding, advice, described, ok, problem
from kuntur._doctor.patient import Patient
from kuntur._errors import KunturError
from kuntur._text import counted


def client(patient: Patient) -> Iterator[Finding]:
    settings, config = patient.configured(StartdSettings)
    slots = [slot for slot in patient.slots if "BackfillFault" in slot]
    faults = dict.fromkeys(filter(None, (slot.string("BackfillFault") for slot in slots)))
    findings = []
    if settings.enable_backfill and "STARTD" in patient.configured(MasterSettings)[0].daemon_list:
        try:
            if not checked_launch(settings).accounts:
                setup = patient.pool.command("backfill setup --project URL")
                findings.append(problem("BOINC has no project", f"run `{setup}`"))
        except KunturError as error:
            findings.append(problem(*described(error, "mend that, and check again")))
        # If START_BACKFILL was never set, the check of the config has said so.
        if (obstacle := why_nothing_is_lent(settings, config)) and obstacle.place:
            findings.append(advice(*described(obstacle, "")))
        if patient.slots and not slots:
            fix = f"run `{patient.pool.command('reconfig')}`"
            findings.append(advice("backfill is on in the files, but not in the startd", fix))
    elif not slots:
        return
    for fault in faults:
        if not any(fault.startswith(finding.text) for finding in findings):
            cause, _, remedy = fault.rpartition("; ")
            findings.append(problem(cause, remedy) if cause else problem(fault, "see StartLog"))
    yield from findings
    if findings:
        return
    if any(slot.integer("BackfillClientPid") for slot in slots):
        tasks = sum(slot.integer("BackfillTasks") for slot in slots)
        yield ok(f"the client is running {counted(tasks, 'task')}")
    else:
        yield ok("the client is ready, and starts when a running pool has cores to lend")
