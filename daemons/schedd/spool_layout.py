"""Where a spooled cluster's files lie.

Any path from a job's ad is hashed, so none can lead anywhere. No user can enter the folder, and its
only links are the schedd's own, so the schedd works there with its own permissions.
"""

import hashlib
import os
from typing import NamedTuple

# Whose the spool's event logs are. No account can have a colon in its name.
LOG_OWNER = ":spool"


def stored_name(path: str | bytes) -> str:
    return hashlib.sha256(os.fsencode(path)).hexdigest()


class ClusterFolder(NamedTuple):
    spool: str
    cluster: int

    @property
    def path(self) -> str:
        return f"{self.spool}/{self.cluster}"

    @property
    def incoming(self) -> str:
        return f"{self.path}/incoming"

    @property
    def inputs(self) -> str:
        """It gets this name only when all of them have arrived."""
        return f"{self.path}/in"

    @property
    def all_outputs(self) -> str:
        return f"{self.path}/out"

    def input(self, path: str) -> str:
        return f"{self.inputs}/{stored_name(path)}"

    def outputs(self, proc: int | str) -> str:
        return f"{self.all_outputs}/{proc}"

    def output(self, proc: int, root: str) -> str:
        return f"{self.outputs(proc)}/{stored_name(root)}"

    def log(self, path: str) -> str:
        """Jobs in many folders may all name ../log, whose events must stay in order."""
        return f"{self.path}/log-{stored_name(os.path.normpath(path))}"
