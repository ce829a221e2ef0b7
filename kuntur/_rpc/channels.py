"""Every channel is built here, with the options that servers share. The defaults are unfit."""

from pathlib import Path
from typing import NamedTuple

import grpc

from kuntur._rpc.identity import Service

MAX_MESSAGE_BYTES = 16 << 20

Options = list[tuple[str, int | str]]

SHARED_OPTIONS: Options = [
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    # Together these drop a frozen peer in 12 s. Without the ping timeout it takes over a minute.
    ("grpc.keepalive_time_ms", 7000),
    ("grpc.keepalive_timeout_ms", 5000),
    ("grpc.http2.ping_timeout_ms", 5000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.keepalive_permit_without_calls", 1),
    # A fixed window. Left to itself it grows by hundreds of MiB for a slow reader.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", 2 << 20),
]

_CHANNEL_OPTIONS: Options = [
    *SHARED_OPTIONS,
    # Otherwise http_proxy captures loopback too.
    ("grpc.enable_http_proxy", 0),
    # A connection to itself, so that files never hold up a lease.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 2000),
    # We retry whole calls. gRPC's own retries buffer what is sent.
    ("grpc.enable_retries", 0),
]


class Credentials(NamedTuple):
    """What it takes to call one service of a pool."""

    service: Service
    ca: bytes
    # Or its file, which is read each time, as it may have been renewed.
    token: str | Path

    @property
    def text(self) -> str:
        return self.token if isinstance(self.token, str) else self.token.read_text().strip()

    @property
    def metadata(self) -> tuple[tuple[str, str]]:
        return (("authorization", f"Bearer {self.text}"),)


def blocking_channel(address: str, credentials: Credentials) -> grpc.Channel:
    return grpc.secure_channel(address, *_tls(credentials))


def async_channel(address: str, credentials: Credentials) -> grpc.aio.Channel:
    return grpc.aio.secure_channel(address, *_tls(credentials))


def _tls(credentials: Credentials) -> tuple[grpc.ChannelCredentials, Options]:
    name = ("grpc.ssl_target_name_override", credentials.service.tls_name)
    return grpc.ssl_channel_credentials(credentials.ca), [*_CHANNEL_OPTIONS, name]
