"""`kuntur advertise`, which is also condor_advertise."""

from kuntur._cli.options import DIR, NO_DEBUG, ONE_POOL, Option, Syntax, usage_error
from kuntur._cli.selection import chosen_pool
from kuntur._client import ad_file
from kuntur._client.ad_commands import INVALIDATIONS, TYPES, UPDATES
from kuntur._client.collector import CollectorClient
from kuntur._errors import KunturError
from kuntur._text import excerpt, nearest, printable, read_standard_input, read_text

_LACKING = ("MERGE_STARTD_AD", "UPDATE_OWN_SUBMITTOR_AD")

SYNTAX = Syntax(
    "[COMMAND [FILE]]",
    "Send ads to the collector, or remove them from it. FILE holds ads in the long, new or JSON "
    "form; without it, or if it is -, they come from standard input. If one ad is bad, nothing "
    "is sent.\n\n"
    "UPDATE_STARTD_AD lists a slot's ad, and UPDATE_AD_GENERIC (the default) an ad of any MyType. "
    "An ad needs a Name. It stays for its ClassAdLifetime in seconds, or else for "
    "CLASSAD_LIFETIME.\n\n"
    "INVALIDATE_STARTD_ADS reads a query ad, and removes the slot with the query's Name. If the "
    "query has no Name, it removes each slot for which the query's Requirements is true; only "
    "Requirements = true may stand for all. INVALIDATE_ADS_GENERIC and INVALIDATE_AD do the same "
    "for the query's TargetType.\n\n"
    f"In place of STARTD, a command may have {', '.join(list(TYPES)[1:])}.",
    [
        Option("m|ultiple", "the file holds several ads, with blank lines between them"),
        Option("t|cp", "send over TCP (the default)"),
        DIR,
    ],
    [
        "UPDATE_AD_GENERIC license.ad",
        "-multiple UPDATE_STARTD_AD slots.ads",
        "INVALIDATE_STARTD_ADS query.ad",
    ],
    refused={
        **ONE_POOL,
        "u|dp": "leave it out, as ads always go over TCP",
        **NO_DEBUG,
        "v|ersion": "run `kuntur version`",
    },
)


def main(argv: list[str], prog: str) -> int:
    arguments = SYNTAX.parse(argv, prog)
    if len(arguments.words) > 2:
        raise usage_error(f"{excerpt(arguments.words[2])} is not expected here", prog)
    word, file = [*arguments.words, *("UPDATE_AD_GENERIC", "-")[len(arguments.words) :]]
    command = _command(word, prog)
    collector = CollectorClient(chosen_pool(arguments))
    text = read_standard_input("ad file") if file == "-" else read_text(file, "ad file")
    label = "standard input" if file == "-" else printable(file)
    entries = ad_file.entries(text, label, multiple=arguments.has("multiple"))
    outcome = ""
    if command in UPDATES:
        collector.advertise([ad_file.update(entry, UPDATES[command]) for entry in entries])
    else:
        calls = ad_file.invalidations(entries, INVALIDATIONS[command])
        removed = sum(collector.invalidate(*call) for call in calls)
        outcome = f"Invalidated {_ads(removed)}.\n"
    address = collector.connection.about("address")
    print(f"Sent {len(entries)} of {_ads(len(entries))} to {address}.\n{outcome}", end="")
    return 0


def _command(word: str, prog: str) -> str:
    command, known = word.upper(), [*UPDATES, *INVALIDATIONS]
    if command in known:
        return command
    if command in _LACKING:
        raise usage_error(f"HTCondor's command {command} is not supported", prog)
    close = nearest(word, known)
    raise KunturError(
        f"there is no command {excerpt(word)}",
        remedy=f"did you mean {close}?" if close else f"see `{prog} --help`",
    )


def _ads(count: int) -> str:
    return f"{count} ad{'' if count == 1 else 's'}"
