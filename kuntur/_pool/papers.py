"""Keeping what a shared pool has given a member: its tokens, its certificate and whom to trust."""

import re
from collections.abc import Mapping

from kuntur._errors import KunturError
from kuntur._files import replace_file
from kuntur._pool.directory import PoolDirectory
from kuntur._rpc.identity import Service
from kuntur.v1.membership_pb2 import Papers


def store_papers(pool: PoolDirectory, papers: Papers, tls_key: bytes = b"") -> None:
    """`tls_key` is the private half of the key that was sent to be certified."""
    # First, since a token that is renewed says that there is nothing more to do.
    if tls_key and papers.certificate:
        from kuntur._pool.certificates import store_pair

        store_pair(pool.keys, Service.SCHEDD, tls_key, papers.certificate)
        replace_file(pool.trust_file, papers.trust.SerializeToString())
    store_tokens(pool, papers.tokens)


def store_tokens(pool: PoolDirectory, tokens: Mapping[str, str]) -> None:
    """The holder's own token for the collector comes last, as it says that all are renewed."""
    for name in sorted(tokens, key=lambda n: n.endswith("-collector") and "reader" not in n):
        if not (parts := re.fullmatch(r"([a-z]+)-to-([a-z]+)", name)):
            raise KunturError(f"the collector sent a token named {name!r}")
        path = pool.token_file(parts[1], parts[2])
        replace_file(path, tokens[name].encode(), 0o644 if path.parent == pool.public else 0o600)
