"""What of a job only its owner and admins may see."""

from collections.abc import Callable
from functools import lru_cache

from kuntur._errors import KunturError
from kuntur._job import sweeps
from kuntur._job.urls import public
from kuntur._job.words import file_list, remaps
from kuntur._rpc.identity import Identity, Role
from kuntur.classad._ad import Ad

_WITHHELD = ("environment", "env", *map(str.lower, sweeps.PRIVATE))
# Others see these without the secrets of their URLs.
_WITH_URLS: dict[str, Callable[[str], str]] = {
    "TransferInput": lambda text: ",".join(map(public, file_list(text))),
    "TransferOutputRemaps": lambda text: "; ".join(
        f"{name} = {public(target)}" for name, target in remaps(text).items()
    ),
    "OutputDestination": public,
}
PRIVATE = frozenset({*_WITHHELD, *map(str.lower, _WITH_URLS)})

View = Callable[[Ad], Ad]


def view_for(caller: Identity) -> View:
    """Constraints are evaluated on the view too, so that they cannot test for a secret."""
    if Role.ADMIN in caller.roles:
        return lambda job: job
    # A token that only reads has a name too, which some user may share.
    owner = caller.name if Role.SUBMIT in caller.roles else None
    return lambda job: job if job.string("Owner") == owner else _public(job)


def _public(ad: Ad) -> Ad:
    shown = ad.copy()
    shown.delete(*_WITHHELD)
    for name, cleaned in _WITH_URLS.items():
        if name.lower() in ad.own_keys() and "://" in (ad.text(name) or ""):
            try:
                shown.set(name, cleaned(ad.string(name)))
            except KunturError:
                shown.delete(name)
    if ad.parent is not None:
        shown.parent = _public_cluster(ad.parent)
    return shown


# A cluster's ad never changes.
_public_cluster = lru_cache(64)(_public)
