from collections.abc import Iterator
from functools import partial

from kuntur._config.settings import check_all
from kuntur._doctor.findings import Finding, advice, described, ok, problem
from kuntur._doctor.patient import Patient
from kuntur._users import name_of


def settings(patient: Patient) -> Iterator[Finding]:
    pool = patient.pool
    if patient.is_guest:
        as_root = f"`sudo {pool.command('doctor')}` checks its settings, keys and machine"
        yield ok(f"you are a user of root's shared pool in {pool.path}; {as_root}")
        return
    if patient.other_owner is not None:
        owner = name_of(patient.other_owner) or f"'#{patient.other_owner}'"
        yield problem(
            f"{pool.path} is {owner}'s, so only the machine is checked",
            f"run `sudo -u {owner} {pool.command('doctor')}`",
        )
        return
    pool.membership()  # It raises if its file is damaged.
    warnings = check_all(partial(pool.read_config, patient.environ))
    for warning in warnings:
        yield advice(*described(warning, "change that line, or remove it"))
    if not warnings:
        yield ok("the settings are valid")
