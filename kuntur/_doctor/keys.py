"""Whether a pool's keys are there, private, matching and in date."""

import shlex
import stat
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import TypeVar

import jwt
from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_pem_private_key, load_pem_public_key

from kuntur._doctor.findings import Finding, advice, ok, problem
from kuntur._doctor.patient import Patient
from kuntur._errors import KunturError
from kuntur._rpc.identity import Service
from kuntur._rpc.problems import BadSignature
from kuntur._rpc.tokens import Verifier

T = TypeVar("T")

_NOTICE = timedelta(days=30)
_CALLERS = {Service.COLLECTOR: ("negotiator", "schedd", "startd"), Service.SCHEDD: ("startd",)}
_UNREADABLE = (ValueError, TypeError, UnsupportedAlgorithm, x509.InvalidVersion, jwt.PyJWTError)


def files(patient: Patient) -> Iterator[Finding]:
    folder = patient.pool.keys
    if patient.other_owner is not None:
        return
    if not patient.has_pool or not (folder.exists() or patient.doors):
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
    if now < start:
        fix = f"set the clock; or if it is right, {_renewal(patient)}"
        yield problem(f"the certificates are not valid until {start:%Y-%m-%d %H:%M} UTC", fix)
    elif now > end:
        fix = f"if the clock is right, {_renewal(patient)}"
        yield problem(f"the certificates expired on {end:%Y-%m-%d}", fix)
    else:
        _check_tokens(patient)
        if now > end - _NOTICE:
            yield advice(f"the certificates expire on {end:%Y-%m-%d}", _renewal(patient))
        elif not exposed:
            yield ok(f"they are private, they match, and they last until {end:%Y-%m-%d}")


def _matching_certificates(patient: Patient) -> list[x509.Certificate]:
    certificates = []
    for name in ("ca", *Service):
        certificates.append(_load(patient, f"{name}.pem", x509.load_pem_x509_certificate))
        _check_pair(patient, f"{name}.key", f"{name}.pem", certificates[-1].public_key())
        try:
            certificates[-1].verify_directly_issued_by(certificates[0])
        except (ValueError, TypeError, InvalidSignature):
            raise _bad(patient, f"{name}.pem", "was not issued by ca.pem") from None
    public = _load(patient, "signing.pub", load_pem_public_key)
    _check_pair(patient, "signing.key", "signing.pub", public)
    return certificates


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


def _load(patient: Patient, name: str, parse: Callable[[bytes], T]) -> T:
    try:
        return parse((patient.pool.keys / name).read_bytes())
    except FileNotFoundError:
        raise _bad(patient, name, "is missing") from None
    except _UNREADABLE:
        raise _bad(patient, name, "is damaged") from None


def _bad(patient: Patient, name: str, what: str) -> KunturError:
    remedy = f"restore it, or {_renewal(patient)}"
    return KunturError(f"{patient.pool.keys / name} {what}", remedy=remedy)


def _renewal(patient: Patient) -> str:
    return f"stop the pool, move {patient.pool.keys} aside, and start it, which makes new keys"
