"""gRPC as we use it: every channel and server is built here, and every call is authenticated."""

import os

# gRPC reads these as it loads. Its fork handlers crash children, and it logs to stderr.
_GRPC_SETTINGS = {"GRPC_ENABLE_FORK_SUPPORT": "0", "GRPC_VERBOSITY": "NONE"}
_ADDED = {name: value for name, value in _GRPC_SETTINGS.items() if name not in os.environ}
os.environ.update(_ADDED)


def user_environment() -> dict[str, str]:
    """The environment without what was added for gRPC, which must not reach a job."""
    return {name: value for name, value in os.environ.items() if name not in _ADDED}
