"""A Demand ad: how a schedd tells the negotiator about idle jobs that are alike.

It has the attributes that the jobs share, of those that matter to matching, and these besides.
"""

from typing import NamedTuple

from kuntur.classad._ad import Ad

# What one job's expressions may cost a daemon at a time, in steps of evaluation.
MAX_JOB_STEPS = 50_000

# What every match reads from a job, whatever the slots refer to.
ALWAYS_SIGNIFICANT = frozenset(
    {"requirements", "rank", "requestcpus", "requestmemory", "requestdisk", "user", "jobprio"}
    | {"accountinggroup", "concurrencylimits"}
)


class Demand(NamedTuple):
    schedd: str
    address: str
    shape: str
    jobs: int
    # The cluster of the job that is first in line, which orders shapes of equal priority.
    cluster: int
    # The longest that that job is expected to run, or 0 if nothing is known.
    seconds: int = 0

    @classmethod
    def from_ad(cls, ad: Ad) -> "Demand":
        return cls(
            schedd=ad.string("DemandSchedd"),
            address=ad.string("DemandAddress"),
            shape=ad.string("DemandShape"),
            jobs=ad.integer("DemandJobs"),
            cluster=ad.integer("DemandCluster"),
            seconds=ad.integer("DemandSeconds"),
        )

    def attributes(self) -> dict[str, object]:
        return {f"Demand{name.title()}": value for name, value in self._asdict().items()}
