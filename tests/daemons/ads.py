"""Small ads for the daemons' decisions to work on."""

from kuntur.classad._ad import Ad

FITS = "TARGET.RequestCpus <= MY.Cpus && TARGET.RequestMemory <= MY.Memory"
# Once Fuse is defined, evaluating B0 reads it a million times, which is past the limit on steps.
BOMB = {f"B{n}": f"Fuse =?= undefined ? 0 : B{n + 1} + B{n + 1}" for n in range(20)} | {"B20": "1"}


def job_ad(**texts):
    defaults = {
        "Cmd": '"/bin/true"',
        "Iwd": '"/"',
        "User": '"ada@here"',
        "RequestCpus": 1,
        "RequestMemory": 100,
        "RequestDisk": 10,
        "Requirements": "true",
    }
    return Ad({name: str(text) for name, text in (defaults | texts).items()})


def slot_ad(**texts):
    defaults = {
        "Name": '"slot1@node"',
        "Mailbox": '"startd/node"',
        "State": '"Unclaimed"',
        "PartitionableSlot": "true",
        "Cpus": 4,
        "Memory": 4096,
        "Disk": 1 << 20,
        "Start": "true",
        "WithinResourceLimits": FITS,
        "Requirements": "Start && WithinResourceLimits",
    }
    return Ad({name: str(text) for name, text in (defaults | texts).items()})
