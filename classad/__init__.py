"""The ClassAd language, under the names of HTCondor's `classad2`. See docs/classads.md."""

from typing import TYPE_CHECKING

from kuntur.classad._errors import ClassAdException

if TYPE_CHECKING:
    from kuntur.classad._public import (
        ClassAd,
        ExprTree,
        Parser,
        ParserType,
        Value,
        parseAds,
        parseNext,
        parseOne,
        quote,
        unquote,
        version,
    )
else:
    # Every command imports this package, and few need its public layer.
    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from kuntur.classad import _public

        globals()[name] = value = getattr(_public, name)
        return value

    def __dir__():
        return sorted({*globals(), *__all__})


__all__ = [
    "ClassAd",
    "ClassAdException",
    "ExprTree",
    "Parser",
    "ParserType",
    "Value",
    "parseAds",
    "parseNext",
    "parseOne",
    "quote",
    "unquote",
    "version",
]
