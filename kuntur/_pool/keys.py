"""Making and renewing the keys, certificates and tokens of the folder where a pool began."""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric import ed25519

from kuntur._files import replace_file
from kuntur._pool import certificates
from kuntur._pool.certificates import TEN_YEARS, private_pem, public_pem
from kuntur._pool.directory import PoolDirectory
from kuntur._rpc.identity import Identity, Role, Service
from kuntur._rpc.tokens import Signer, Verifier
from kuntur.v1.common_pb2 import Trust

# By who holds each. It is good for one service, so that no server can replay it to the other.
TOKENS = {
    "negotiator": {Service.COLLECTOR: {Role.READ, Role.DAEMON}},
    "schedd": {Service.COLLECTOR: {Role.READ, Role.DAEMON}},
    "startd": {Service.COLLECTOR: {Role.READ, Role.EXECUTE}, Service.SCHEDD: {Role.EXECUTE}},
}


def create_keys(pool: PoolDirectory) -> None:
    """Fill the pool's keys folder, whole or not at all."""
    draft = pool.keys.with_suffix(".new")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(mode=0o700)
    certificates.create_authority(draft)
    replace_signing_key(draft)
    renew_certificates(draft)
    sign_own_tokens(draft)
    os.rename(draft, pool.keys)


def replace_signing_key(keys: Path) -> None:
    replace_file(keys / "signing.key", _new_signing_key())


def renew_certificates(keys: Path) -> None:
    for service in Service:
        key = private_pem(certificates.new_tls_key())
        certificate = certificates.certify(keys, service, public_pem(key), TEN_YEARS)
        certificates.store_pair(keys, service, key, certificate)


def sign_own_tokens(keys: Path) -> None:
    key = (keys / "signing.key").read_bytes()
    expires = time.time() + TEN_YEARS.total_seconds()
    for holder, services in TOKENS.items():
        for service, roles in services.items():
            token = Signer(key).token(Identity(holder, frozenset(roles)), service, expires)
            replace_file(keys / f"{holder}-to-{service}.token", token.encode())
    replace_file(keys / "signing.pub", public_pem(key))


def local_key(pool: PoolDirectory) -> bytes:
    """It signs the tokens of local users, which only this folder's own daemons accept."""
    if not (path := pool.keys / "local.key").exists():
        # In an earlier release's folder, the collector and the schedd both come here at once.
        draft = path.with_name(f".local.{os.urandom(8).hex()}")
        replace_file(draft, _new_signing_key())
        with suppress(FileExistsError):
            os.link(draft, path)
        draft.unlink()
    return path.read_bytes()


def stored_trust(pool: PoolDirectory) -> Trust:
    if pool.trust_file.exists():
        return Trust.FromString(pool.trust_file.read_bytes())
    return Trust(signing_keys=[(pool.keys / "signing.pub").read_bytes()])


def verifier_for(trust: Trust, *more_keys: bytes) -> Verifier:
    return Verifier(*trust.signing_keys, *more_keys, revoked=trust.revoked)


def _new_signing_key() -> bytes:
    return private_pem(ed25519.Ed25519PrivateKey.generate())
