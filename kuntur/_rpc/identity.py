"""Who is calling, whom they call, and what each call needs."""

from enum import StrEnum
from typing import NamedTuple

from kuntur._rpc.problems import Denied
from kuntur._text import excerpt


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
    JOIN = "join"


USERS_ROLES = frozenset({Role.READ, Role.SUBMIT})
ADMINS_ROLES = USERS_ROLES | {Role.ADMIN}


class Identity(NamedTuple):
    name: str
    roles: frozenset[Role]
    # The id of what it was given on joining. Those of the daemon's own folder have none.
    grant: str = ""
    # An execute node with this may have only that owner's jobs.
    only_user: str = ""

    def check_may_be(self, daemon: str) -> None:
        """A node that has joined speaks only under its own name."""
        if self.grant and daemon != self.name:
            cause = f"the token of {self.name} cannot speak for {excerpt(daemon)}"
            raise Denied(cause, remedy=f"name the daemon {self.name}, or join again with --name")


# Any one of the roles admits a call. A method that is not listed admits nobody.
RULES: dict[str, set[Role]] = {
    "/grpc.health.v1.Health/Check": {Role.READ},
    "/grpc.health.v1.Health/Watch": {Role.READ},
    "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo": {Role.READ},
    "/kuntur.v1.Collector/Attach": {Role.DAEMON, Role.EXECUTE},
    "/kuntur.v1.Collector/Query": {Role.READ},
    "/kuntur.v1.Collector/Measure": {Role.READ},
    "/kuntur.v1.Collector/Roster": {Role.READ},
    "/kuntur.v1.Collector/SearchLogs": {Role.DAEMON},
    "/kuntur.v1.Collector/Advertise": {Role.ADMIN},
    "/kuntur.v1.Collector/Invalidate": {Role.ADMIN},
    "/kuntur.v1.Collector/Instruct": {Role.ADMIN},
    "/kuntur.v1.Execution/Control": {Role.EXECUTE},
    "/kuntur.v1.Execution/FetchInput": {Role.EXECUTE},
    "/kuntur.v1.Execution/DeliverOutput": {Role.EXECUTE},
    "/kuntur.v1.Membership/Invite": {Role.SUBMIT, Role.ADMIN},
    "/kuntur.v1.Membership/Join": {Role.JOIN},
    "/kuntur.v1.Membership/Renew": {Role.SUBMIT, Role.EXECUTE, Role.DAEMON},
    "/kuntur.v1.Membership/ListGrants": {Role.SUBMIT, Role.ADMIN},
    "/kuntur.v1.Membership/Revoke": {Role.SUBMIT, Role.ADMIN},
    "/kuntur.v1.Membership/RenewKeys": {Role.ADMIN},
    "/kuntur.v1.Records/AddUp": {Role.READ},
    "/kuntur.v1.Records/Tell": {Role.SUBMIT, Role.ADMIN},
    "/kuntur.v1.Schedd/NewCluster": {Role.SUBMIT},
    "/kuntur.v1.Schedd/Spool": {Role.SUBMIT},
    "/kuntur.v1.Schedd/Retrieve": {Role.SUBMIT, Role.ADMIN},
    "/kuntur.v1.Schedd/Submit": {Role.SUBMIT},
    "/kuntur.v1.Schedd/Query": {Role.READ},
    "/kuntur.v1.Schedd/History": {Role.READ},
    "/kuntur.v1.Schedd/Watch": {Role.READ},
    "/kuntur.v1.Schedd/Act": {Role.SUBMIT, Role.ADMIN},
    "/kuntur.v1.Schedd/Edit": {Role.SUBMIT, Role.ADMIN},
    "/kuntur.v1.Visits/Visit": {Role.SUBMIT},
    "/kuntur.v1.Visits/Host": {Role.EXECUTE},
}

# The calls that go to the audit log: whoever makes them, or else only if an admin does.
ACTIONS = {
    "/kuntur.v1.Collector/Advertise": True,
    "/kuntur.v1.Collector/Invalidate": True,
    "/kuntur.v1.Collector/Instruct": True,
    "/kuntur.v1.Membership/Invite": True,
    "/kuntur.v1.Membership/Revoke": True,
    "/kuntur.v1.Membership/RenewKeys": True,
    "/kuntur.v1.Schedd/Act": False,
    "/kuntur.v1.Schedd/Edit": False,
    "/kuntur.v1.Schedd/Retrieve": False,
}
