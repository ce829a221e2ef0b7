"""Who is calling, whom they call, and what each call needs."""

from enum import StrEnum
from typing import NamedTuple


class Service(StrEnum):
    """The daemons that listen. A token names one of them as its audience."""

    COLLECTOR = "collector"
    SCHEDD = "schedd"

    @property
    def tls_name(self) -> str:
        """Certificates name a role and not an address, so a daemon can move."""
        return f"{self}.kuntur.invalid"


class Role(StrEnum):
    READ = "read"
    SUBMIT = "submit"
    EXECUTE = "execute"
    DAEMON = "daemon"
    ADMIN = "admin"


class Identity(NamedTuple):
    name: str
    roles: frozenset[Role]


# Any one of the roles admits a call. A method that is not listed admits nobody.
RULES: dict[str, set[Role]] = {
    "/grpc.health.v1.Health/Check": {Role.READ},
    "/grpc.health.v1.Health/Watch": {Role.READ},
    "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo": {Role.READ},
    "/kuntur.v1.Collector/Attach": {Role.DAEMON, Role.EXECUTE},
    "/kuntur.v1.Collector/Query": {Role.READ},
    "/kuntur.v1.Collector/Advertise": {Role.ADMIN},
    "/kuntur.v1.Collector/Invalidate": {Role.ADMIN},
    "/kuntur.v1.Collector/Instruct": {Role.ADMIN},
    "/kuntur.v1.Execution/Control": {Role.EXECUTE},
    "/kuntur.v1.Execution/FetchInput": {Role.EXECUTE},
    "/kuntur.v1.Execution/DeliverOutput": {Role.EXECUTE},
    "/kuntur.v1.Schedd/NewCluster": {Role.SUBMIT},
    "/kuntur.v1.Schedd/Submit": {Role.SUBMIT},
    "/kuntur.v1.Schedd/Query": {Role.READ},
    "/kuntur.v1.Schedd/History": {Role.READ},
    "/kuntur.v1.Schedd/Watch": {Role.READ},
    "/kuntur.v1.Schedd/Act": {Role.SUBMIT, Role.ADMIN},
    "/kuntur.v1.Schedd/Edit": {Role.SUBMIT, Role.ADMIN},
}
