"""What the daemons share in keeping jobs away from machines that fail them."""

from kuntur.classad._ad import Ad
from kuntur.v1.execution_pb2 import Ended

# Of a job or a Demand ad: the startds to pass over, if any other available one could run it.
AVOID = "AvoidStartds"


def avoided_by(job: Ad) -> list[str]:
    return [name for name in job.string(AVOID).split(",") if name]


def has_succeeded(job: Ad, ended: Ended) -> bool:
    exited = ended.exit.HasField("code") and not ended.HasField("hold")
    return exited and ended.exit.code in (0, job.integer("JobSuccessExitCode"))
