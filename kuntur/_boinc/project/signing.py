"""Code signing. A client pins a project's first key, and runs only programs signed with it."""

from hashlib import md5
from textwrap import wrap

from cryptography.hazmat.primitives.asymmetric import rsa

_BITS = 1024  # clients take no longer key
_BYTES = _BITS // 8


def new_signing_key() -> rsa.RSAPrivateKey:
    return rsa.generate_private_key(public_exponent=65537, key_size=_BITS)


def public_text(key: rsa.RSAPrivateKey) -> str:
    public = key.public_key().public_numbers()
    return f"{_BITS}\n{_hex_lines(public.n.to_bytes(_BYTES) + public.e.to_bytes(_BYTES))}"


def checksum(content: bytes) -> str:
    return md5(content, usedforsecurity=False).hexdigest()


def signature(content: bytes, key: rsa.RSAPrivateKey) -> str:
    """PKCS #1 v1.5 over the checksum's digits, without the DigestInfo that `key.sign` adds."""
    padded = b"\0\1" + (b"\0" + checksum(content).encode()).rjust(_BYTES - 2, b"\xff")
    private = key.private_numbers()
    signed = pow(int.from_bytes(padded), private.d, private.public_numbers.n)
    return _hex_lines(signed.to_bytes(_BYTES))


def _hex_lines(data: bytes) -> str:
    return "\n".join([*wrap(data.hex(), 64), ".\n"])
