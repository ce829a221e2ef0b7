"""Stubs generated from proto/. The wire contract is stable; these Python names are private."""

import kuntur._rpc  # noqa: F401  (it must prepare the environment before a stub imports grpc)

__all__: list[str] = []
