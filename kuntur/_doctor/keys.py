"""Whether a pool's keys are there, private, matching and in date."""

import shlex
import stat
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import jwt
from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_pem_private_key, load_pem_public_key
from google.protobuf.message import DecodeError

from kuntur._doctor.findings import Finding, advice, ok, problem
from kuntur._doctor.patient import Patient
from kuntur._doctor.remedies import NEW_POOL, new_keys
from kuntur._errors import KunturError
from kuntur._pool.membership import Kind
from kuntur._rpc.identity import Service
from kuntur._rpc.problems import BadSignature
from kuntur._rpc.tokens import Verifier
from kuntur.v1.common_pb2 import Trust

T = TypeVar("T")

_NOTICE = timedelta(days=30)
# A shared pool has to be made anew, and every member to join it.
_NOTICE_OF_THE_CA = timedelta(days=365)
_CALLERS = {Service.COLLECTOR: ("negotiator", "schedd", "startd"), Service.SCHEDD: ("startd",)}
_BOTH, _ONE = list(Service), [Service.COLLECTOR]
_SHARED_TOKENS = {
    Kind.MANAGER: {"user": _BOTH, "reader": _BOTH},
    Kind.EXECUTE: {"startd": _BOTH, "reader": _ONE},
    Kind.SUBMIT: {"schedd": _ONE, "reader": _BOTH},
    Kind.USER: {"user": _BOTH},
}
_UNREADABLE = (
    *(ValueError, TypeError, OverflowError, UnsupportedAlgorithm),
    *(x509.InvalidVersion, jwt.PyJWTError, DecodeError),
)


def files(patient: Patient) -> Iterator[Finding]:
    folder = patient.pool.keys
    if patient.other_owner is not None:
        return
    if not patient.has_pool or not (folder.exists() or patient.doors or patient.membership):
        yield ok("there are none yet; `kuntur up` makes them")
        return
    secrets = [folder, *sorted(folder.glob("*.key")), *sorted(folder.glob("*.token"))]
    if exposed := [p for p in secrets if p.exists() and stat.S_IMODE(p.stat().st_mode) & 0o077]:
        fix = f"run `chmod -R go= {shlex.quote(str(folder))}`"
        yield problem(f"{exposed[0]} is open to other users", fix)
    certificates = _matching_certificates(patient)
    start = max(each.not_valid_before_utc for each in certificates)
    end = min(each.not_valid_after_utc for each in certificates)
    now = datetime.fromtimestamp(patient.clock(), UTC)
    ca_ends = certificates[0].not_valid_after_utc
    if patient.membership and now > ca_ends - _NOTICE_OF_THE_CA:
        level, tense = (problem, "expired") if now > ca_ends else (advice, "expires")
        text = f"the pool's CA {tense} on {ca_ends:%Y-%m-%d}, and cannot be renewed"
        yield level(text, f"if the clock is right, have the admin {NEW_POOL}")
        if now > ca_ends - _NOTICE:
            return
    renewal = _renewal(patient, "ca.pem")
    if patient.membership and end < ca_ends - _NOTICE:
        renewal = (
            f"run `{patient.pool.command('up')}` afresh while the manager is up, to renew them"
        )
    if now < start:
        fix = f"set the clock; or if it is right, {renewal}"
        yield problem(f"the certificates are not valid until {start:%Y-%m-%d %H:%M} UTC", fix)
    elif now > end:
        fix = f"if the clock is right, {renewal}"
        yield problem(f"the certificates expired on {end:%Y-%m-%d}", fix)
    else:
        if patient.joined is None:
            _check_tokens(patient)
        expiry = min(_shared_files(patient), default=end)
        if now > expiry:
            fix = f"if the clock is right, {_renewal(patient, 'token')}"
            yield problem(f"the tokens expired on {expiry:%Y-%m-%d}", fix)
        elif now > end - _NOTICE:
            yield advice(f"the certificates expire on {end:%Y-%m-%d}", renewal)
        elif patient.is_persons and now > expiry - _NOTICE:
            yield advice(f"the tokens expire on {expiry:%Y-%m-%d}", _renewal(patient, "token"))
        elif not exposed:
            yield ok(
                f"they are private, they match, and they last until {min(end, expiry):%Y-%m-%d}"
            )


def local_key(patient: Patient) -> Iterator[Finding]:
    """Only this folder's daemons know it, so any new one will do."""
    path = patient.pool.keys / "local.key"
    if not patient.has_pool or patient.is_persons:
        return
    try:
        load_pem_private_key(path.read_bytes(), password=None)
    except FileNotFoundError:
        if patient.doors:
            yield advice(f"{path} is missing", "stop the pool and start it, which makes one")
    except _UNREADABLE:
        yield problem(f"{path} is damaged", "remove it, and then stop the pool and start it")


def _matching_certificates(patient: Patient) -> list[x509.Certificate]:
    """The CA's comes first."""
    joined = patient.joined
    services = [Service.SCHEDD] * (joined.kind is Kind.SUBMIT) if joined else list(Service)
    certificates = []
    for name in ("ca", *services):
        certificates.append(_load(patient, f"{name}.pem", x509.load_pem_x509_certificate))
        if name != "ca" or not joined:
            _check_pair(patient, f"{name}.key", f"{name}.pem", certificates[-1].public_key())
        try:
            certificates[-1].verify_directly_issued_by(certificates[0])
        except (ValueError, TypeError, InvalidSignature):
            raise _bad(patient, f"{name}.pem", "was not issued by ca.pem") from None
    if not joined:
        public = _load(patient, "signing.pub", load_pem_public_key)
        _check_pair(patient, "signing.key", "signing.pub", public)
    return certificates


def _shared_files(patient: Patient) -> Iterator[datetime]:
    """Check what only a shared pool has, and yield when each of its tokens expires."""
    pool, membership = patient.pool, patient.membership
    if membership is None:
        return
    copy = pool.public / "ca.pem"
    if not copy.exists() or copy.read_bytes() != (pool.keys / "ca.pem").read_bytes():
        command = shlex.join(["install", "-Dm644", str(pool.keys / "ca.pem"), str(copy)])
        raise KunturError(f"{copy} is not the CA's certificate", remedy=f"run `{command}`")
    if membership.kind is Kind.MANAGER:
        # The collector makes the rest when it first starts.
        if not pool.trust_file.exists():
            return
        _load(patient, "grants.sqlite", _check_is_database)
    if membership.kind in (Kind.MANAGER, Kind.SUBMIT):
        _load(patient, pool.trust_file.name, _check_trust)
    for holder, services in _SHARED_TOKENS[membership.kind].items():
        for service in services:
            yield _load(patient, pool.token_file(holder, service), partial(_expiry, service))


def _check_is_database(content: bytes) -> None:
    if not content.startswith(b"SQLite format"):
        raise ValueError


def _check_trust(content: bytes) -> None:
    if not [load_pem_public_key(key) for key in Trust.FromString(content).signing_keys]:
        raise ValueError


def _expiry(service: Service, token: bytes) -> datetime:
    """A member cannot check a signature, so a call to the collector does."""
    checks: Any = {"verify_signature": False, "verify_aud": True, "require": ["exp"]}
    return datetime.fromtimestamp(
        jwt.decode(token.strip(), options=checks, audience=service)["exp"], UTC
    )


def _check_pair(patient: Patient, private_name: str, public_name: str, public: object) -> None:
    private = _load(patient, private_name, partial(load_pem_private_key, password=None))
    if private.public_key() != public:
        raise _bad(patient, private_name, f"does not match {public_name}")


def _check_tokens(patient: Patient) -> None:
    verifier = _load(patient, "signing.pub", Verifier)
    for service, callers in _CALLERS.items():
        for name in (f"{caller}-to-{service}.token" for caller in callers):
            try:
                verifier.identity(_load(patient, name, bytes.decode), service, patient.clock())
            except BadSignature as error:
                raise _bad(patient, name, f"is no good: {error.cause}") from None


def _load(patient: Patient, name: str | Path, parse: Callable[[bytes], T]) -> T:
    try:
        return parse((patient.pool.keys / name).read_bytes())
    except FileNotFoundError:
        raise _bad(patient, name, "is missing") from None
    except _UNREADABLE:
        raise _bad(patient, name, "is damaged") from None


def _bad(patient: Patient, name: str | Path, what: str) -> KunturError:
    path = patient.pool.keys / name
    remedy = f"restore it, or {_renewal(patient, path.name)}"
    return KunturError(f"{path} {what}", remedy=remedy)


def _renewal(patient: Patient, file: str) -> str:
    return new_keys(patient.pool, patient.membership, file)
