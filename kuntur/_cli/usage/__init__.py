"""`kuntur usage`: the hours that runs have requested, held and used."""

from kuntur._cli.usage.command import SYNTAX, main

__all__ = ["SYNTAX", "main"]
