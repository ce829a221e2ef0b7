"""Checking an ad that a user sent, before anything keeps it."""

from kuntur._errors import KunturError
from kuntur._rpc.ads import MAX_AD_BYTES, from_wire, size_of
from kuntur.classad._errors import ClassAdException
from kuntur.classad._expr import expression
from kuntur.classad._values import is_name
from kuntur.v1 import common_pb2


def checked_texts(wire: common_pb2.Ad, what: str) -> dict[str, str]:
    """The ad's attributes in canonical form, each on one line, so that none can forge another."""
    texts = from_wire(wire)
    if (size := size_of(texts)) > MAX_AD_BYTES:
        raise KunturError(
            f"{what} takes {size} bytes, and the limit is {MAX_AD_BYTES}",
            remedy="put large data in a file, and name the file in the ad",
        )
    for name, text in texts.items():
        if not is_name(name):
            raise KunturError(
                f"{what} has an attribute named {name!r}",
                remedy="use only letters, digits and underscores",
            )
        try:
            texts[name] = expression(text).text
        except ClassAdException as error:
            raise KunturError(f"in {name} of {what}, {error.cause}", remedy=error.remedy) from None
    return texts
