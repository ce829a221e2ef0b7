"""`kuntur status`, which is also condor_status."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import itemgetter
from typing import NamedTuple

from kuntur._analysis.cores import machine_name
from kuntur._cli.listing import daemons, order, slots, views
from kuntur._cli.listing.alike import for_each
from kuntur._cli.listing.fields import Field
from kuntur._cli.listing.output import emit, row_limit, screen_width, stamped
from kuntur._cli.listing.table import Column, attributes_read, spaced, table
from kuntur._cli.listing.versions import versions
from kuntur._cli.listing.views import View
from kuntur._cli.messages import complain
from kuntur._cli.options import DIR, NO_DEBUG, ONE_POOL, Arguments, Option, Syntax
from kuntur._cli.selection import CONSTRAINT, all_of, chosen_pool
from kuntur._client.collector import CollectorClient
from kuntur._errors import KunturError
from kuntur._job.slot_states import FREE_STATES
from kuntur._text import excerpt
from kuntur.classad._ad import Ad
from kuntur.classad._values import literal

_FILTER = "use -constraint"
_FIELDS = "choose columns with -af or -format"

SYNTAX = Syntax(
    "[NAME | MACHINE]...",
    "List the pool's slots, or other ads that the collector holds. Words choose ads by name or "
    "by machine, with or without the domain.\n\n"
    "A machine offers one partitionable slot, such as slot1, which shows what is still free. "
    "Jobs run in dynamic slots that are carved from it, such as slot1_3.",
    [
        CONSTRAINT,
        Option("av|ail", "only slots that are unclaimed or in backfill, and have a core for a job"),
        Option("cl|aimed r|un", "only claimed slots, with their users"),
        Option("com|pact", "a row for each machine"),
        Option("t|otals", "only the totals"),
        Option("so|rt", "order by this expression; repeat it to break ties", "EXPR"),
        Option("lim|it", "at most so many ads", "N"),
        Option("sl|ot start|d", "list slots (the default)"),
        Option("sc|hedd", "list schedds"),
        Option("subm|itters submittors", "list the users who have jobs"),
        Option("n|egotiator", "list negotiators"),
        Option("col|lector", "list collectors"),
        Option("m|aster", "list masters"),
        Option("lost", "list the startds that have left in the last day, with when and why"),
        Option("any", "list ads of every type"),
        Option("ge|neric", "list ads of types that are not the daemons' own"),
        Option("subs|ystem", "list ads with this MyType", "TYPE"),
        Option("ver|sion", "each host's daemons with their versions, and which hosts are older"),
        *views.OPTIONS,
        DIR,
    ],
    ["", "-compact", "-constraint 'Memory >= 8192' -af Name Cpus Memory", "-submitters"],
    refused={
        **ONE_POOL,
        "dire|ct": "give the machine's name without it",
        "ab|sent": "use -lost",
        "gp|us": "use -constraint 'GPUs > 0'",
        "ja|va": _FILTER,
        "vm": _FILTER,
        "off|line": _FILTER,
        "br|oken": _FILTER,
        "ser|ver": _FIELDS,
        "state": _FIELDS,
        "pr|int-format": _FIELDS,
        "nat|ural": "names are always in natural order",
        "ad|s": "",
        "ann|ex": "",
        "annex-|name": "",
        "annex-s|lots": "",
        "ck|ptsrvr": "",
        "cod": "",
        "da|ta": "",
        "def|rag": "",
        **NO_DEBUG,
        "dia|gnose": "",
        "ex|pert": "",
        "gr|id": "",
        "lic|ense": "",
        "lvm": "",
        "mer|ge": "",
        "sn|apshot": "",
        "stati|stics": "",
        "sto|rage": "",
        "tar|get": "",
    },
)

_SLOT = "machine"
# The MyType, in lower case, that each option and each word after -subsystem stands for.
_TYPES = {
    "slot": _SLOT,
    "startd": _SLOT,
    "schedd": "scheduler",
    "submitters": "submitter",
    "negotiator": "negotiator",
    "collector": "collector",
    "master": "daemonmaster",
    "lost": "loststartd",
    "any": "",
    "generic": "",
}
_OWN_TYPES = sorted({*_TYPES.values(), "demand", "wait", "accounting"} - {""})
# What a word may be. Machine comes last, as an ad need not have one.
_NAMES = ("Name", 'split(Name, ".")[0]', "Machine", 'split(Machine, ".")[0]')
_SLOT_FILTERS = {
    "avail": f"member(State, {literal(list(FREE_STATES))}) && Cpus > 0",
    "claimed": 'State == "Claimed"',
}


class _Layout(NamedTuple):
    columns: Sequence[Column[Ad]]
    totals: Callable[[Sequence[Ad]], Iterator[str]] | None = None
    # What the totals and notes read beyond the columns.
    counted: Sequence[str] = ()


def main(argv: list[str], prog: str) -> int:
    arguments = SYNTAX.parse(argv, prog)
    if arguments.has("version"):
        return _versions(arguments, prog)
    ad_type, now = _ad_type(arguments), time.time()
    chosen = views.chosen_view(arguments, jobs=False)
    if chosen and arguments.has("totals"):
        raise KunturError("-totals prints no ads", remedy="leave out -totals or the format")
    collector = CollectorClient(chosen_pool(arguments))
    if chosen:
        view = chosen
    elif arguments.has("compact"):
        view = View(["Machine", "Name"], lambda ads: _compact(arguments, collector, list(ads)))
    else:
        view = table_view(ad_type, arguments, now)
    sort = [Field(text, "-sort") for text in arguments.values("sort")]
    needs = [field.attributes() for field in sort]
    extra = [name for names in needs for name in names or ()]
    projection = [] if None in needs else view.projection(*order.ATTRIBUTES, *extra)
    limit = row_limit(arguments)
    found = collector.query(ad_type, _constraint(arguments), projection, 0 if sort else limit)
    ads = order.ordered(stamped(found, projection, "MyCurrentTime", now), sort)[: limit or None]
    if ads or chosen:
        emit(view.write(ads))
    elif arguments.words:
        complain(f"{prog}: nothing matches {excerpt(' '.join(arguments.words))}")
    elif arguments.has("lost") and not arguments.has("constraint"):
        complain("No startd has left in the last day, or since the collector started.")
    return 0


def _versions(arguments: Arguments, prog: str) -> int:
    for use in arguments.given:
        if use.name not in ("version", "constraint", "wide", "dir"):
            raise KunturError(f"-version has its own form, without -{use.name}", remedy="give one")
    collector = CollectorClient(chosen_pool(arguments))
    emit(lines := list(versions(collector, _constraint(arguments), screen_width(arguments))))
    if not lines and arguments.words:
        complain(f"{prog}: nothing matches {excerpt(' '.join(arguments.words))}")
    return 0


def _ad_type(arguments: Arguments) -> str:
    words = [use.name for use in arguments.given if use.name in _TYPES]
    words += [word.lower() for word in arguments.values("subsystem")]
    if len(set(words)) > 1 and "generic" in words:
        words.remove("generic")  # `-generic -subsystem TYPE` means that type.
    types = {_TYPES.get(word, word) for word in words} or {_SLOT}
    if len(types) > 1:
        raise KunturError("the options ask for several types of ad", remedy="give one, or -any")
    [ad_type] = types
    for option in (*_SLOT_FILTERS, "compact"):
        if arguments.has(option) and ad_type != _SLOT:
            raise KunturError(f"-{option} is only for slots", remedy="leave it out")
    return ad_type


def _constraint(arguments: Arguments) -> str:
    clauses = [all_of(arguments.values("constraint"))]
    clauses += [clause for option, clause in _SLOT_FILTERS.items() if arguments.has(option)]
    if arguments.has("compact") and not arguments.has("claimed"):
        clauses.append("DynamicSlot =!= true")
    if arguments.has("generic") and not arguments.has("subsystem"):
        clauses.append(f"!member(MyType, {literal(_OWN_TYPES)})")
    if arguments.words:
        names = literal(arguments.words)
        clauses.append(" || ".join(f"member({name}, {names})" for name in _NAMES))
    return " && ".join(f"({clause})" for clause in clauses if clause)


def table_view(ad_type: str, arguments: Arguments, now: float) -> View:
    columns = slots.CLAIMED_COLUMNS if arguments.has("claimed") else slots.slot_columns(now)
    layout = {
        _SLOT: _Layout(
            columns,
            slots.state_totals,
            (*slots.STATE_ATTRIBUTES, *slots.REST_ATTRIBUTES, *slots.CORE_ATTRIBUTES),
        ),
        "scheduler": _Layout(
            daemons.job_count_columns(daemons.SCHEDD_COUNTS), daemons.schedd_totals
        ),
        "submitter": _Layout(
            daemons.job_count_columns(daemons.SUBMITTER_COUNTS), daemons.submitter_totals
        ),
        "negotiator": _Layout(daemons.daemon_columns(now)),
        "collector": _Layout(daemons.daemon_columns(now)),
        "daemonmaster": _Layout(daemons.daemon_columns(now)),
        "loststartd": _Layout(daemons.LOST_COLUMNS),
    }.get(ad_type, _Layout(daemons.ANY_COLUMNS))
    screen, only_totals = screen_width(arguments), arguments.has("totals")

    def write(found: Iterable[Ad]) -> Iterator[str]:
        ads = list(found)
        if not only_totals:
            yield from spaced(_table(layout.columns, ads, screen))
        if layout.totals:
            yield from layout.totals(ads)
        elif only_totals:
            yield from daemons.type_totals(ads)
        if ad_type == _SLOT and _lists_whole_machines(arguments):
            yield from slots.core_totals(ads)
        if ad_type == _SLOT and not only_totals:
            yield from slots.rests(ads, now)

    return View([*attributes_read(layout.columns), *layout.counted], write)


def _table(columns: Sequence[Column[Ad]], ads: Sequence[Ad], screen: int | None) -> Iterator[str]:
    cells = [for_each(ads, column.cell, column.reads.split()) for column in columns]
    ready = [
        Column[tuple[str, ...]](
            each.heading, itemgetter(place), "", each.width, each.right, each.elastic
        )
        for place, each in enumerate(columns)
    ]
    return table(ready, zip(*cells, strict=True), screen)


def _lists_whole_machines(arguments: Arguments) -> bool:
    names_a_slot = any("@" in word for word in arguments.words)
    return not (names_a_slot or any(map(arguments.has, (*_SLOT_FILTERS, "constraint", "limit"))))


def _compact(arguments: Arguments, collector: CollectorClient, found: list[Ad]) -> Iterator[str]:
    """The machines of the slots that were found, each with all of its slots."""
    places = {machine_name(slot): place for place, slot in reversed(list(enumerate(found)))}
    wanted = [
        *attributes_read(slots.MACHINE_COLUMNS),
        *slots.REST_ATTRIBUTES,
        *slots.CORE_ATTRIBUTES,
    ]
    every = collector.query(_SLOT, "", wanted)
    theirs = [slot for slot in every if machine_name(slot) in places]
    theirs.sort(key=lambda slot: places[machine_name(slot)])
    if not theirs:
        return
    if not arguments.has("totals"):
        machines = slots.machines(theirs)
        yield from spaced(table(slots.MACHINE_COLUMNS, machines, screen_width(arguments)))
    yield from slots.state_totals(theirs, slots.short_platform)
    yield from slots.core_totals(theirs)
    if not arguments.has("totals"):
        yield from slots.rests(theirs, time.time())
