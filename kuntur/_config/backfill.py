"""Checking the knobs of backfill. What is wrong with the machine must not stop a startd."""

from collections.abc import Iterator

from kuntur._boinc.arguments import sort_arguments
from kuntur._config.config import Config
from kuntur._config.knobs import StartdSettings
from kuntur._errors import KunturError


def backfill_doubts(settings: StartdSettings, config: Config) -> Iterator[KunturError]:
    if not settings.enable_backfill:
        return
    if not config.place("START_BACKFILL"):
        yield KunturError(
            "ENABLE_BACKFILL is true, but START_BACKFILL is false unless it is set",
            place=config.place("ENABLE_BACKFILL"),
            remedy="add START_BACKFILL = true",
        )
    place = config.place("BOINC_ARGUMENTS")
    try:
        arguments = sort_arguments(settings.boinc_arguments or ())
    except KunturError as error:
        yield KunturError(f"in BOINC_Arguments, {error.cause}", place=place, remedy=error.remedy)
        return
    for option in arguments.overruled:
        cause = f"{option} in BOINC_Arguments is not passed on, as the startd steers the client"
        yield KunturError(cause, place=place, remedy="remove it")
    if arguments.accounts:
        yield KunturError(
            "BOINC_Arguments shows an account key to whoever can read the configuration",
            place=place,
            remedy="once the client has started, the key is in its folder: remove --attach_project",
        )
