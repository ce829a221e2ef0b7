"""Making a pool's certificates, signing key and daemon tokens."""

import datetime
import os
import secrets
import shutil
import time

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519

from kuntur._files import replace_file
from kuntur._pool.directory import PoolDirectory
from kuntur._rpc.identity import Identity, Role, Service
from kuntur._rpc.tokens import Signer

_LIFETIME = datetime.timedelta(days=3650)

# Each token is good for one service, so that no server can replay it to the other.
_DAEMON_TOKENS = (
    ("negotiator", Service.COLLECTOR, {Role.READ, Role.DAEMON}),
    ("schedd", Service.COLLECTOR, {Role.READ, Role.DAEMON}),
    ("startd", Service.COLLECTOR, {Role.READ, Role.EXECUTE}),
    ("startd", Service.SCHEDD, {Role.EXECUTE}),
)


def create_keys(pool: PoolDirectory) -> None:
    """Fill the pool's keys folder, whole or not at all."""
    draft = pool.keys.with_suffix(".new")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(mode=0o700)
    for name, content in (_certificates() | _tokens()).items():
        replace_file(draft / name, content)
    os.rename(draft, pool.keys)


def _certificates() -> dict[str, bytes]:
    # gRPC's handshake fails with an Ed25519 key.
    ca_key = ec.generate_private_key(ec.SECP256R1())
    ca_name = _name(f"Kuntur pool {secrets.token_hex(4)}")
    authority = _draft(ca_name, ca_name, ca_key).add_extension(
        x509.BasicConstraints(ca=True, path_length=0), critical=True
    )
    files = {"ca.key": _private_pem(ca_key), "ca.pem": _signed_pem(authority, ca_key)}
    for service in Service:
        key = ec.generate_private_key(ec.SECP256R1())
        draft = _draft(_name(service.tls_name), ca_name, key).add_extension(
            x509.SubjectAlternativeName([x509.DNSName(service.tls_name)]), critical=False
        )
        files[f"{service}.key"] = _private_pem(key)
        files[f"{service}.pem"] = _signed_pem(draft, ca_key)
    return files


def _tokens() -> dict[str, bytes]:
    key = ed25519.Ed25519PrivateKey.generate()
    files = {
        "signing.key": _private_pem(key),
        "signing.pub": key.public_key().public_bytes(
            serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
        ),
    }
    signer = Signer(files["signing.key"])
    expires = time.time() + _LIFETIME.total_seconds()
    for daemon, service, roles in _DAEMON_TOKENS:
        token = signer.token(Identity(daemon, frozenset(roles)), service, expires)
        files[f"{daemon}-to-{service}.token"] = token.encode()
    return files


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, common_name)])


def _draft(
    subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePrivateKey
) -> x509.CertificateBuilder:
    now = datetime.datetime.now(datetime.UTC)
    return (
        x509.CertificateBuilder(
            issuer_name=issuer,
            subject_name=subject,
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
        )
        .not_valid_before(  # Backdated, since a peer with a slow clock would refuse it.
            now - datetime.timedelta(days=2)
        )
        .not_valid_after(now + _LIFETIME)
    )


def _signed_pem(draft: x509.CertificateBuilder, ca_key: ec.EllipticCurvePrivateKey) -> bytes:
    return draft.sign(ca_key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


def _private_pem(key: ec.EllipticCurvePrivateKey | ed25519.Ed25519PrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
