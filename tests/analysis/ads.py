from itertools import count

from kuntur.classad._ad import Ad

_NUMBERS = count()


def slot(start="true", cpus=4, memory=2000, **values):
    """A partitionable slot with everything carved from it."""
    ad = Ad(
        {
            "Start": start,
            "Fits": "TARGET.RequestCpus <= MY.Cpus && TARGET.RequestMemory <= MY.Memory",
            "Requirements": "START && (Fits)",
        }
    )
    ad.update(Name=f"slot1@m{next(_NUMBERS)}", State="Unclaimed", Cpus=0, Memory=0, LoadAvg=1.0)
    ad.update(**{"TotalSlotCpus": cpus, "TotalSlotMemory": memory, "OpSys": "LINUX"} | values)
    return ad


def job(requirements="true", **values):
    ad = Ad({"Requirements": f"({requirements}) && TARGET.Memory >= RequestMemory"})
    defaults = {"ClusterId": 7, "ProcId": 0, "JobStatus": 1, "RequestCpus": 1, "RequestMemory": 128}
    ad.update(**defaults | values)
    return ad
