"""Blocking calls to the daemons of a pool, for commands and the Python API."""

import kuntur._rpc  # noqa: F401  (it must prepare the environment before grpc is imported)
