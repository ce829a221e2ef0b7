import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kuntur._config.reader import read_config
from kuntur._config.settings import check_all
from kuntur._config.slots import custom_resources, plan_slots
from kuntur._errors import KunturError

TOTAL = {"Cpus": 8, "Memory": 8000, "Disk": 4_000_000, "GPUs": 3}


def one_type(shares, count=1):
    return f"SLOT_TYPE_1 = {shares}\nNUM_SLOTS_TYPE_1 = {count}\n"


def layout(config):
    return [(*plan[:2], *plan.amounts.values()) for plan in plan_slots(config, TOTAL)]


@pytest.fixture
def check(read):
    machine = "\nNUM_CPUS = 8\nMEMORY = 8000"
    return lambda text: check_all(lambda subsystem: read(text + machine, subsystem=subsystem))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", [(0, True, 8, 8000, 4_000_000, 3)]),
        ("use FEATURE : GPUs, StaticSlots(2, 1, 50%)", [(2, False, 4, 4000, 2_000_000, 1)]),
        ("use FEATURE : PartitionableSlot", [(1, True, 8, 8000, 4_000_000, 3)]),
        ("NUM_SLOTS = 4", [(0, False, 2, 2000, 1_000_000, gpus) for gpus in (1, 1, 1, 0)]),
        ("NUM_SLOTS = 3", [(0, False, 2, 2666, 1_333_333, 1)] * 3),
        (
            "NUM_SLOTS = 2\nSLOT_TYPE_0_PARTITIONABLE = true",
            [(0, True, 4, 4000, 2_000_000, gpus) for gpus in (2, 1)],
        ),
        (
            "SLOT_TYPE_0_PARTITIONABLE = false",
            [(0, False, 1, 1000, 500_000, int(index < 3)) for index in range(8)],
        ),
        (
            "NUM_SLOTS_TYPE_10 = 1\nslot_type_10_partitionable = true\n"
            "NUM_SLOTS_TYPE_2 = 2\nSLOT_TYPE_2 = cpus=1, 10%",
            [(2, False, 1, 800, 400_000, 0)] * 2 + [(10, True, 6, 6400, 3_200_000, 3)],
        ),
    ],
)
def test_layouts(read, check, text, expected):
    assert layout(read(text)) == expected
    assert check(text) == []


@pytest.mark.parametrize(
    ("shares", "expected"),
    [
        ("cpus=2, mem=25%, disk=1/4, gpus=1", (2, 2000, 1_000_000, 1)),
        ("c=2 m=512 d=1000 GPUS=0", (2, 512, 1000, 0)),
        ("Cpus = 2 , RAM = 1.5 GB, disk = 2 M", (2, 1536, 2048, 3)),
        ("cpus=1 m = 2G", (1, 2048, 4_000_000, 3)),
        ("1/2", (4, 4000, 2_000_000, 1)),
        ("5 %, memory=auto", (1, 8000, 200_000, 0)),
        ("memory=29%", (8, 2320, 4_000_000, 3)),
    ],
)
def test_shares(read, shares, expected):
    assert layout(read(one_type(shares))) == [(1, False, *expected)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (one_type("cpus=3", 3), "Cpus add up to 3 x 3 = 9, but there are 8"),
        (one_type("mem=60%", 2), "2 x 4800 = 9600 MB, but there are 8000 MB"),
        ("NUM_SLOTS_TYPE_2 = 1\n" + one_type("100%"), "no core: 1 must share the 0 left of 8"),
        ("NUM_SLOTS = 9", "no core: 9 must share the 8"),
        ("NUM_SLOTS = 999999999999", "the most is 4096"),
        ("NUM_SLOTS = 0", "too small"),
        ("NUM_SLOTS_TYPE_1 = two", "not a number"),
        ("NUM_SLOTS_TYPE_0 = 1", "number the types from 1"),
        ("SLOT_TYPE_1_PARTITIONABLE = maybe", "neither true nor false"),
        (one_type("cpus=0"), "no core"),
        (one_type("mem=1K"), "no memory"),
        (one_type("cpus=1.5"), "not a whole number"),
        (one_type("cpus=2G"), "not a whole number"),
        (one_type("cpus=-1"), "not an amount"),
        (one_type("cpus="), "not an amount"),
        (one_type("1/0"), "more than the whole"),
        (one_type("2"), "names no resource"),
        (one_type("cpsu=2"), "no resource of this machine"),
        (one_type("gpus=1 : Capability > 7"), "has a constraint"),
        (one_type("fpga=2", 2) + "MACHINE_RESOURCE_FPGA = a b c", "2 x 2 = 4, but there are 3"),
        ("MACHINE_RESOURCE_memory = 4", "is an attribute of slots"),
        ("MACHINE_RESOURCE_3d = 4", "starts with no letter"),
        ("MACHINE_RESOURCE_x = -1", "not a whole number"),
        ("MACHINE_RESOURCE_x = 4 GB", "has a unit"),
        ("MACHINE_RESOURCE_x = a, a", "more than once"),
        ("MACHINE_RESOURCE_x = 4 # seats", "on a line of its own"),
    ],
)
def test_refusals_name_the_line(check, text, message):
    with pytest.raises(KunturError, match=r"pool\.conf:2: ") as caught:
        check(f"\n{text}")
    assert message in str(caught.value)


@pytest.mark.parametrize("shares", ["gpus=4", "disk=1T"])
def test_disk_and_gpus_are_left_to_the_startd(read, check, shares):
    assert check(one_type(shares)) == []
    with pytest.raises(KunturError, match=r"pool\.conf:1: .* add up to"):
        layout(read(one_type(shares)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (one_type("swap=10%"), "slots get no swap"),
        (one_type("fpga=0"), "no resource of this machine"),
        ("SLOT_TYPE_1 = 50%", "NUM_SLOTS_TYPE_1 is not set"),
        ("NUM_SLOTS = 4\n" + one_type("auto"), "NUM_SLOTS has no effect"),
        ("MACHINE_RESOURCE_NAMES = a", "MACHINE_RESOURCE_a is not set"),
        ("MACHINE_RESOURCE_a = 1\nMACHINE_RESOURCE_NAMES = gpus", "does not list A"),
    ],
)
def test_warnings(check, text, message):
    [warning] = check(text)
    assert message in str(warning)
    assert warning.place.line == 1


def test_custom_resources(read):
    text = "machine_resource_MatLab = 2 * 3\nSTARTD.MACHINE_RESOURCE_GPUS = 0, GPU-1f\n"
    config = read(text + "MACHINE_RESOURCE_none =", subsystem="STARTD")
    assert custom_resources(config) == {"MatLab": 6, "GPUs": ("0", "GPU-1f")}
    assert custom_resources(read(text + "MACHINE_RESOURCE_NAMES = Matlab")) == {"Matlab": 6}


SHARE = st.sampled_from(["auto", "0", "1", "3", "10%", "1/3", "100%"])


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.tuples(st.integers(0, 3), SHARE, SHARE, SHARE), max_size=3))
def test_a_plan_never_exceeds_the_machine(types):
    variables = {}
    for number, (count, *shares) in enumerate(types, 1):
        variables[f"_CONDOR_NUM_SLOTS_TYPE_{number}"] = str(count)
        variables[f"_CONDOR_SLOT_TYPE_{number}"] = "c={}, m={}, gpus={}".format(*shares)
    try:
        plans = plan_slots(read_config(None, variables), TOTAL)
    except KunturError:
        return
    assert all(sum(plan.amounts[name] for plan in plans) <= TOTAL[name] for name in TOTAL)
    assert all(plan.amounts["Cpus"] > 0 and plan.amounts["Memory"] > 0 for plan in plans)
