import pwd
from collections.abc import Iterator
from functools import partial

from kuntur._config.settings import check_all
from kuntur._doctor.findings import Finding, advice, described, ok, problem
from kuntur._doctor.patient import Patient


def settings(patient: Patient) -> Iterator[Finding]:
    pool = patient.pool
    if patient.other_owner is not None:
        try:
            owner = pwd.getpwuid(patient.other_owner).pw_name
        except KeyError:
            owner = f"'#{patient.other_owner}'"
        yield problem(
            f"{pool.path} is {owner}'s, so only the machine is checked",
            f"run `sudo -u {owner} {pool.command('doctor')}`",
        )
        return
    warnings = check_all(partial(pool.read_config, patient.environ))
    for warning in warnings:
        yield advice(*described(warning, "change that line, or remove it"))
    if not warnings:
        yield ok("the settings are valid")
