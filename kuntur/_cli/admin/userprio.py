"""`kuntur userprio`, which is also condor_userprio."""

import os
import time
from datetime import datetime

from kuntur._cli.admin import priorities
from kuntur._cli.listing import views
from kuntur._cli.listing.output import emit
from kuntur._cli.messages import complain
from kuntur._cli.options import DIR, NO_DEBUG, ONE_POOL, Arguments, Given, Option, Syntax
from kuntur._cli.selection import CONSTRAINT, all_of, chosen_pool
from kuntur._client.accounts import (
    CEILING,
    FACTOR,
    PRIORITY,
    USAGE,
    AccountsClient,
    is_group,
    roll_up,
)
from kuntur._errors import KunturError
from kuntur._text import excerpt
from kuntur.classad._ad import Ad

_CHANGES = (
    Option("setp|rio", "set the real priority, from which use goes on", "SUBMITTER VALUE"),
    Option(
        "setfa|ctor", "set the priority factor: twice the factor, half the share", "SUBMITTER N"
    ),
    Option("setc|eiling", "set the most slot weight that they may hold; -1 is none", "SUBMITTER N"),
    Option("seta|ccum", "set the total usage, in weighted seconds", "SUBMITTER N"),
    Option("resetu|sage", "set the total usage to 0, and leave the priority", "SUBMITTER"),
    Option("reseta|ll", "set everyone's total usage to 0"),
    Option("del|ete", "forget the account, with its factor and ceiling", "SUBMITTER"),
)
_ONE_SOURCE = "leave it out: the negotiator keeps the collector's copy current"
_SERVED = "leave it out: the group that is furthest under its quota is served first"

SYNTAX = Syntax(
    "[SUBMITTER | GROUP]...",
    "Show the priority and usage of those who have used the pool in the last day, or change one "
    "account. A lower priority is better, and gets a larger share. A submitter's domain may be "
    "left out.",
    [
        Option("all", "every column"),
        Option("mo|st", "the most useful columns (the default)"),
        Option("pri|ority", "the columns of priority"),
        Option("u|sage", "the columns of usage"),
        Option("q|uotas", "the groups, with their quotas"),
        Option("allu|sers", "those who have not used the pool lately, too"),
        Option("ac|tivefrom", "those who have used it since this date", "MONTH DAY YEAR"),
        CONSTRAINT,
        Option("hi|erarchical", "each submitter under their group (the default with groups)"),
        Option("fl|at", "submitters by priority, and then groups"),
        Option("groupo|rder", "groups, and then submitters by priority"),
        Option("groupr|ollup", "count a subgroup's use in its parent's too"),
        *(option for option in views.OPTIONS if option.name != "wide"),
        *_CHANGES,
        DIR,
    ],
    ["", "-quotas", "-allusers -af Name Priority", "-setfactor ada 500"],
    refused={
        **ONE_POOL,
        **NO_DEBUG,
        "col|lector": _ONE_SOURCE,
        "neg|otiator": _ONE_SOURCE,
        "mod|ular": "leave it out: -long prints an ad for each account",
        "leg|acy": "use -long, which prints an ad for each account",
        "get|reslist": "use `kuntur status -constraint 'RemoteSubmitter == \"NAME\"'`",
        "setfl|oor": "give the submitter a group with a quota",
        "setb|egin": "",
        "setl|ast": "",
        "in|putfile": "",
        "groupi|d": "",
        "or|der": _SERVED,
        "so|rtkey": _SERVED,
        "su|rplus": "use -quotas",
    },
)

_DAY = 24 * 3600
_SETTINGS = {"setprio": PRIORITY, "setfactor": FACTOR, "setceiling": CEILING, "setaccum": USAGE}


def main(argv: list[str], prog: str) -> int:
    arguments = SYNTAX.parse(argv, prog)
    pool = chosen_pool(arguments)
    accounts = AccountsClient(pool, lambda: pool.read_config(os.environ, "SCHEDD"))
    if change := _change_among(arguments):
        print(_apply(change, accounts))
    else:
        _show(arguments, accounts, prog)
    return 0


def _change_among(arguments: Arguments) -> Given | None:
    given = [use for use in arguments.given if use.name != DIR.name]
    changes = [use for use in given if use.name in (option.name for option in _CHANGES)]
    if changes and (given[1:] or arguments.words):
        raise KunturError(
            f"-{changes[0].name} cannot be given with other options or names",
            remedy="run the command once for each",
        )
    return changes[0] if changes else None


def _apply(change: Given, accounts: AccountsClient) -> str:
    if change.name == "resetall":
        accounts.reset_all_usage()
        return "The accumulated usage was reset for all users"
    if setting := _SETTINGS.get(change.name):
        value = setting.checked(change.values[1])
        submitter = accounts.submitter(change.values[0])
        accounts.put(submitter, setting, value)
        label = "Accumulated Usage" if setting is USAGE else setting.label
        return f"The {label} of {submitter} was set to {value:{'g' if setting is CEILING else 'f'}}"
    submitter = accounts.submitter(change.values[0])
    if change.name == "delete":
        accounts.delete(submitter)
        return f"The accountant record named {submitter} was deleted"
    accounts.reset_usage(submitter)
    return f"The accumulated usage of {submitter} was reset"


def _show(arguments: Arguments, accounts: AccountsClient, prog: str) -> None:
    now = time.time()
    view = views.chosen_view(arguments, jobs=False, empty_json="[\n]\n")
    since, constraint = _active_since(arguments, now), all_of(arguments.values("constraint"))
    every = accounts.ads()
    if arguments.has("grouprollup"):
        roll_up(every)
    ads = [ad for ad in every if is_group(ad) or priorities.last_use(ad, now) >= since]
    if constraint:
        passing = accounts.names(constraint)
        ads = [ad for ad in ads if ad.string("Name") in passing]
    if arguments.words:
        ads = [ad for ad in ads if _is_named(ad, arguments.words)]
        if not ads:
            complain(f"{prog}: nothing matches {excerpt(' '.join(arguments.words))}")
    if view:
        emit(view.write(sorted(ads, key=lambda ad: ad.string("Name"))))
    else:
        emit(priorities.table(ads, every, {use.name for use in arguments.given}, since, now))


def _is_named(ad: Ad, names: list[str]) -> bool:
    """A name with no domain is of any. A group's, in any letter case, chooses its submitters."""
    name, group = ad.string("Name"), ad.string("AccountingGroup").lower()
    return name in names or name.rpartition("@")[0] in names or group in map(str.lower, names)


def _active_since(arguments: Arguments, now: float) -> float:
    if date := arguments.values("activefrom")[-3:]:
        try:
            return datetime.strptime(" ".join(date), "%m %d %Y").timestamp()
        except (ValueError, OverflowError):
            raise KunturError(
                f"{excerpt(' '.join(date))} is not a date",
                remedy="write the month, day and year as numbers, as in -activefrom 12 31 2026",
            ) from None
    return 0 if arguments.has("allusers") or arguments.words else now - _DAY
