"""Signed statements: tokens say who a caller is, and tickets what a match allows."""

from functools import lru_cache
from typing import Any, NamedTuple

import jwt
from jwt.algorithms import OKPAlgorithm

from kuntur._errors import KunturError
from kuntur._rpc.identity import Identity, Role, Service

_ALGORITHM = "EdDSA"


class BadSignature(KunturError):
    """A token or ticket is forged, expired, or meant for someone else."""


class Ticket(NamedTuple):
    """What the negotiator allows one startd to offer to one schedd."""

    startd: str
    # The slot that was matched, which for a dynamic slot is its parent.
    slot: str
    submitter: str
    shape: str
    resources: dict[str, int]
    # What the claim is charged as, and the concurrency limits that each of its jobs takes.
    weight: float
    limits: dict[str, float]


class Signer:
    def __init__(self, private_pem: bytes) -> None:
        self._key: Any = OKPAlgorithm().prepare_key(private_pem)

    def token(self, identity: Identity, service: Service, expires: float) -> str:
        return self._sign({"sub": identity.name, "roles": sorted(identity.roles)}, service, expires)

    def ticket(self, ticket: Ticket, schedd: str, expires: float) -> str:
        return self._sign(ticket._asdict(), _ticket_audience(schedd), expires)

    def _sign(self, claims: dict[str, Any], audience: str, expires: float) -> str:
        return jwt.encode(claims | {"aud": audience, "exp": int(expires)}, self._key, _ALGORITHM)


class Verifier:
    def __init__(self, public_pem: bytes) -> None:
        self._key: Any = OKPAlgorithm().prepare_key(public_pem)
        # A daemon shows the same token with every call.
        self._decode = lru_cache(maxsize=4096)(self._decode_afresh)

    def identity(self, token: str, service: Service, now: float) -> Identity:
        claims = self._claims("token", token, service, now)
        return Identity(claims["sub"], frozenset(role for role in Role if role in claims["roles"]))

    def ticket(self, text: str, schedd: str, now: float) -> Ticket:
        claims = self._claims("ticket", text, _ticket_audience(schedd), now)
        return Ticket(*(claims[field] for field in Ticket._fields))

    def _claims(self, what: str, text: str, audience: str, now: float) -> dict[str, Any]:
        try:
            claims = self._decode(text, audience)
        except jwt.InvalidAudienceError:
            raise BadSignature(f"the {what} is not meant for this daemon") from None
        except jwt.InvalidTokenError:
            raise BadSignature(f"the {what} was not signed by this pool") from None
        if claims["exp"] <= now:
            raise BadSignature(f"the {what} expired {now - claims['exp']:.0f} s ago")
        return claims

    def _decode_afresh(self, text: str, audience: str) -> dict[str, Any]:
        return jwt.decode(
            text,
            self._key,
            [_ALGORITHM],
            audience=audience,
            options={"verify_exp": False, "require": ["exp"]},
        )


def _ticket_audience(schedd: str) -> str:
    return f"claims/{schedd}"
