"""What each action of `kuntur project` does and prints."""

import os
import re
import shlex
from collections import Counter
from contextlib import closing
from pathlib import Path

from kuntur._cli.listing.table import MISSING, Column, table
from kuntur._cli.membership.times import moment
from kuntur._cli.options import Arguments
from kuntur._cli.project.choices import chosen
from kuntur._errors import KunturError
from kuntur._mw.volunteers import store
from kuntur._mw.volunteers.records import Host
from kuntur._mw.volunteers.settings import Settings
from kuntur._mw.volunteers.store import Account, Store
from kuntur._text import excerpt, printable


def create(folder: Path, arguments: Arguments) -> None:
    settings = chosen(Settings(os.path.basename(os.path.abspath(folder))), arguments)
    store.create(folder, settings)
    _show_settings(settings)
    quoted = printable(shlex.quote(str(folder)))
    print(f"\nNext, invite a volunteer with `kuntur project invite {quoted} NAME`,")
    print(f"and serve tasks with `kuntur tasks FILE --project {quoted}`.")


def change(folder: Path, arguments: Arguments) -> None:
    with closing(Store(folder)) as project:
        old = project.settings
        project.change(chosen(old, arguments))
    _show_settings(project.settings)
    print("\nA master that is serving keeps the old settings until it starts again.")
    if project.settings.url != old.url:
        print("The address has changed, so hosts must attach again.")


def invite(folder: Path, typed: str, is_pool: bool) -> None:
    name = _account_name(typed)
    with closing(Store(folder)) as project:
        key, url = project.invite(name, is_pool), project.settings.url
    print(f"The key for {name}, which cannot be shown again:\n\n    {key}\n")
    if is_pool:
        print(
            "Every result that comes with it is trusted. On each of the pool's machines, run this"
        )
        print(f"and give it the key:\n\n    kuntur backfill setup --project {url}")
    else:
        print(f"In BOINC Manager, add the project {url} as the existing user {name},")
        print(f"with the key as the password. Or run:\n\n    boinccmd --project_attach {url} KEY")


def revoke(folder: Path, typed: str) -> None:
    with closing(Store(folder)) as project:
        project.revoke(name := _account_name(typed))
    print(f"The key for {name} is revoked. Any tasks that its hosts hold go to others.")


def show(folder: Path) -> None:
    with closing(Store(folder)) as project:
        accounts, named, copies = project.accounts(), project.hosts(), project.copies()
    hosts, names = [host for host, _ in named], {host.id: name for host, name in named}
    owned = Counter(host.account for host in hosts)
    held = Counter(copy.host for copy in copies if copy.is_held)
    account_columns = [
        Column[Account]("ACCOUNT", lambda account: account.name),
        Column[Account]("KIND", lambda account: "pool" if account.is_pool else "volunteer"),
        Column[Account]("KEY", lambda account: "valid" if account.hashes else "revoked"),
        Column[Account]("HOSTS", lambda account: str(owned[account.name]), right=True),
    ]
    host_columns = [
        Column[Host]("HOST", lambda host: str(host.id), right=True),
        Column[Host]("ACCOUNT", lambda host: host.account),
        Column[Host]("HELD", lambda host: str(held[host.id]), right=True),
        *map(_count, ("good", "wrong", "failed", "lost")),
        Column[Host]("TURNAROUND", _turnaround, right=True),
        Column[Host]("LAST_SEEN", lambda host: moment(host.last_seen)),
        Column[Host]("NAME", lambda host: names[host.id] or MISSING),
    ]
    _show_settings(project.settings)
    print("\n", *table(account_columns, accounts, gap="  "), sep="")
    print(*table(host_columns, hosts, gap="  "), sep="", end="")


def _count(field: str) -> Column[Host]:
    return Column(field.upper(), lambda host: str(getattr(host, field)), right=True)


def _turnaround(host: Host) -> str:
    return f"{host.turnaround:.0f}s" if host.turnaround else MISSING


def _account_name(typed: str) -> str:
    if not re.fullmatch(r"\w[\w.@+-]{0,63}", name := typed.strip().lower(), re.ASCII):
        remedy = "use up to 64 ASCII letters, digits and . @ + - _"
        raise KunturError(f"{excerpt(typed)} cannot be an account's name", remedy=remedy)
    return name


def _show_settings(settings: Settings) -> None:
    rows = {
        "name": settings.name,
        "listen": settings.address,
        "url": settings.url,
        "quorum": settings.quorum,
        "deadline": _span(settings.deadline_seconds),
        "estimate": _span(settings.estimated_seconds),
        "max-output": f"{settings.max_output_bytes >> 20}MB",
    }
    for option, value in rows.items():
        print(f"{option:<11} {value}")


def _span(seconds: int) -> str:
    units = {"d": 86400, "h": 3600, "m": 60, "s": 1}
    return next(f"{seconds // size}{unit}" for unit, size in units.items() if not seconds % size)
