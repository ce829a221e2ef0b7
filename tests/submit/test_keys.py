import os
import pwd
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from kuntur._errors import KunturError
from kuntur._job.words import job_arguments, job_environment
from kuntur._submit import keys
from kuntur.classad._ad import Ad
from kuntur.classad._expr import expression

USER = pwd.getpwuid(os.getuid()).pw_name

# None is an attribute that the job must not have.
TRANSLATIONS = [
    ("universe = local", {"JobUniverse": "12"}),
    ("prio = -2 * 3", {"JobPrio": "-6"}),
    ('batch_name = "a b"\ndescription = c', {"JobBatchName": '"a b"', "JobDescription": '"c"'}),
    ("kill_sig = 2\njob_max_vacate_time = 5", {"KillSig": '"SIGINT"', "JobMaxVacateTime": "5"}),
    ("kill_sig = sigusr1", {"KillSig": '"SIGUSR1"', "JobLeaseDuration": None}),
    ('accounting_group = "g"', {"AccountingGroup": f'"g.{USER}"', "AcctGroupUser": f'"{USER}"'}),
    ("accounting_group_user = ada@lab.org", {"AccountingGroup": '"ada@lab.org"'}),
    ('+AccountingGroup = "g.ada@lab.org"', {"AccountingGroup": '"g.ada@lab.org"'}),
    ("nice_user = yes", {"AccountingGroup": f'"nice-user.{USER}"', "MaxJobRetirementTime": "0"}),
    ("nice_user = no", {"AccountingGroup": None, "MaxJobRetirementTime": None}),
    ('concurrency_limits = "web , DB : 2"', {"ConcurrencyLimits": '"db:2,web"'}),
    ("output = o\nStream_Output = True", {"StreamOut": "true"}),
    ("when_to_transfer_output = ON_EXIT_OR_EVICT", {"ShouldTransferFiles": '"YES"'}),
    ("should_transfer_files = no", {"ShouldTransferFiles": '"NO"', "WhenToTransferOutput": None}),
    (
        "max_idle = 3\nmax_materialize = 9",
        {"JobMaterializeMaxIdle": "3", "JobMaterializeLimit": "9"},
    ),
    (
        "checkpoint_exit_code = 80 + 5\ntransfer_checkpoint_files = a, b/c",
        {
            "SuccessCheckpointExitCode": "85",
            "WantFTOnCheckpoint": "true",
            "TransferCheckpoint": '"a,b/c"',
        },
    ),
    (
        "when_to_transfer_output = ON_EXIT_OR_EVICT\nTransferCheckpoint = a",
        {"TransferCheckpoint": '"a"', "WantFTOnCheckpoint": None},
    ),
    ("max_job_retirement_time = 2*60", {"MaxJobRetirementTime": "2 * 60"}),
    ("+Request2D = 1\n+RequestError = 2", {"Request2D": "1", "RequestError": "2"}),
    ("request_cpus = undefined", {"RequestCpus": None}),
    (
        "request_memory = 1.5 GiB\nrequest_disk = 1025B",
        {"RequestMemory": "1536", "RequestDisk": "2"},
    ),
    ("requirements =\n+projectname =", {"projectname": "undefined"}),
    ("request_memory = 1G\n+requestmemory = 7", {"RequestMemory": "7"}),
    ("+Requirements = Fast", {"Requirements": "Fast"}),
    (r'+Path = "C:\new"', {"Path": r'"C:\\new"'}),
    (
        "retry_until = 3\nsuccess_exit_code = 2\non_exit_remove = A ? B : C",
        {
            "JobMaxRetries": "2",
            "JobSuccessExitCode": "2",
            "OnExitRemove": "NumJobCompletions > JobMaxRetries || ExitCode =?= JobSuccessExitCode"
            " || ExitCode =?= 3 || (A ? B : C)",
        },
    ),
    (
        "request_gpus = 1\ngpus_minimum_memory = 2G\ngpus_minimum_runtime = 12.1",
        {
            "RequestGPUs": "1",
            "GPUsMinMemory": "2048",
            "GPUsMinRuntime": "12010",
            "RequireGPUs": "GlobalMemoryMb >= GPUsMinMemory && "
            "MaxSupportedVersion >= GPUsMinRuntime",
        },
    ),
]


@pytest.mark.parametrize(("lines", "expected"), TRANSLATIONS)
def test_translation(folder, lines, expected):
    ad = folder.ad(lines)
    assert {name: ad.text(name) for name in expected} == expected
    assert len({name.lower() for name in ad.parent.own_texts()}) == len(ad.parent.own_texts())
    assert folder.warnings == []


@pytest.mark.parametrize(
    ("lines", "slot", "matches"),
    [
        ("", {}, True),
        ("", {"Memory": 1}, False),
        ("", {"OpSys": "WINDOWS"}, False),
        ('requirements = OpSysName == "Plan9"', {"OpSys": "PLAN9", "OpSysName": "Plan9"}, True),
        ("requirements = false || true", {"Disk": 0}, False),
        ("request_cpus = 3", {}, False),
        ("+RequestCpus = 3", {}, False),
        ("request_licences = 2", {"Licences": 1}, False),
        ("request_licences = 2", {"Licences": 2}, True),
        ("request_gpus = 0", {}, True),
        ("request_gpus = 1", {}, False),
        (
            "request_gpus = 1\nrequire_gpus = Capability > 7",
            {"AvailableGPUs": [{"Capability": 8}]},
            True,
        ),
        (
            "request_gpus = 1\nrequire_gpus = Capability > 7",
            {"AvailableGPUs": [{"Capability": 6}]},
            False,
        ),
        ("should_transfer_files = NO", {}, False),
        ("should_transfer_files = NO", {"FileSystemDomain": "here"}, True),
        (
            "should_transfer_files = YES",
            {"FileSystemDomain": "here", "HasFileTransfer": False},
            False,
        ),
    ],
)
def test_requirements(folder, lines, slot, matches):
    folder.environ["_CONDOR_FILESYSTEM_DOMAIN"] = "here"
    job = folder.ad(f'{lines}\n+HostArch = "$(ARCH)"\n+HostOpSys = "$(OPSYS)"')
    usual = {"Arch": job.string("HostArch"), "OpSys": job.string("HostOpSys"), "Cpus": 2}
    usual |= {"Memory": 999, "Disk": 99999, "HasFileTransfer": True, "FileSystemDomain": "there"}
    assert job.is_true("Requirements", Ad.of(**usual | slot)) is matches


def test_the_sites_default_requests(folder):
    folder.environ["_CONDOR_JOB_DEFAULT_REQUESTMEMORY"] = "2048"
    assert folder.ad("").integer("RequestMemory") == 2048


def test_shell(folder):
    (ad,) = folder.ads("""cmd = echo "it's" > x\nshell = $(cmd)\nqueue""")
    assert [ad.string("Cmd"), *job_arguments(ad)] == ["/bin/sh", "-c", """echo "it's" > x"""]
    assert ad.text("TransferExecutable") == "false"


@pytest.mark.parametrize(
    ("getenv", "expected"),
    [
        ("false", {}),
        ("True", {"MY_A": "two\nlines", "MY_KEY": "it's", "OTHER": ""}),
        ("my_*, !*KEY", {"MY_A": "two\nlines"}),
        ("!MY_*", {"OTHER": ""}),
    ],
)
def test_getenv(folder, getenv, expected):
    folder.environ = {"MY_A": "two\nlines", "MY_KEY": "it's", "OTHER": "", "MY_B": "outer"}
    ad = folder.ad(f"getenv = {getenv}\nenvironment = MY_B=own")
    assert job_environment(ad) == expected | {"MY_B": "own"}


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("universe = vanila", "did you mean vanilla?"),
        ("checkpoint_destination = s3://b", "checkpoints"),
        ("checkpoint_exit_code = 256", "from 0 to 255"),
        ("transfer_checkpoint_files = a", "add checkpoint_exit_code"),
        ("transfer_checkpoint_files = ../a\ncheckpoint_exit_code = 85", "not inside"),
        ("request_true = 1", "cannot name a resource"),
        pytest.param(f"requirements = {'!' * 199}A", "nested more than", id="deep"),
        pytest.param(f"retry_until = {'!' * 199}A", "nested more than", id="deep retry"),
        pytest.param(f"output = {'a/' * 3000}b", "200 folders", id="deep output"),
        ("DeferralTime = 5", "deferred"),
        ("concurrency_limits = db:0", "'db:0' is not a concurrency limit"),
        ("concurrency_limits = db; web", "'db;' is not a concurrency limit"),
        ("concurrency_limits = db # one", "a comment cannot follow a value"),
        pytest.param(
            f"concurrency_limits = {' '.join(f'a{n}' for n in range(33))}", "32", id="33 limits"
        ),
        ("concurrency_limits_expr = Net\nconcurrency_limits = db", "cannot be used with"),
        ("concurrency_limits_expr = 3", "not a string"),
        ('+ConcurrencyLimits = "a.b.c"', "not a concurrency limit"),
        ("accounting_group = high energy", "is not a name"),
        ("accounting_group = physics.", "is not a name"),
        ("accounting_group = \u201cphysics\u201d", "typographic quote"),
        ("accounting_group = physics@example.org", "is not a name"),
        ("accounting_group_user = ada@", "is not a name"),
        ("concurrency_limits = db\nuniverse = local", "no limit holds in the local universe"),
        pytest.param(f"accounting_group_user = {'a' * 101}", "over 100", id="long user"),
        ('+AccountingGroup = "a\x1b[2J"', "is not a name"),
        ("+AccountingGroup = physics.ada", "write it in quotes"),
        ("nice_user = very", "neither true nor false"),
        ("transfer_output = false", "not supported"),
        ("arguments = $$(Memory)", "$$() is not expanded"),
        ("arguments = \u201c-a b\u201d", "typographic quote"),
        ("+Name = \u201cx\u201d", "typographic quote"),
        ("should_transfer_files = \u201cYES\u201d", "typographic quote"),
        ("environment = A", "NAME=value"),
        ("request_memory = 2 gigs", "is not an amount"),
        ('request_memory = "2GB"', "is not an amount"),
        ("request_memory = 1,5GB", "is not an amount"),
        ("request_memory = 2GB # enough", "a comment cannot follow a value"),
        ("request_memory = -1", "is not an amount"),
        ("request_disk = 99999999999999999999T", "too large"),
        ("request_cpus = 2GB", "is not an amount"),
        ("allowed_job_duration = 2h", "write seconds"),
        ("priority = high", "not a whole number"),
        ("max_retries = -1", "not a whole number"),
        ("hold = maybe", "neither true nor false"),
        ("kill_sig = SIGNOPE", "not a signal"),
        ("when_to_transfer_output = ON_SUCCESS", "not supported"),
        ("when_to_transfer_output = ON_EXIT_OR_EVICT\nshould_transfer_files = IF_NEEDED", "YES"),
        ("requirements = Requirements && Fast", "refers to itself"),
        ('requirements = OpSys = "LINUX"', "write =="),
        ("arguments = a\nshell = true\nexecutable =", "cannot be used with shell"),
        ("+a.b = 1", "cannot name an attribute"),
        ("+ProcId = 1", "numbers the jobs"),
    ],
)
def test_refusals_name_the_line(folder, lines, message):
    found = folder.refusal(f"executable = /bin/echo\n{lines}\nqueue")
    assert found.startswith("job.sub:2: ")
    assert message in found


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("outptu = x", "did you mean output?"),
        ("request_cpu = 2", "did you mean request_cpus?"),
        ("request_memroy = 2", "did you mean request_memory?"),
        ("log = x # mine", "part of the file's name"),
        ("log = \u201cx\u201d", "typographic quote"),
        ("Zzz = 2", "write +Zzz"),
        ("request_memory = 4", "means 4 MB"),
        ("request_disk = 10", "means 10 KB"),
        ("notification = Complete", "no mail"),
        ("machine_count = 1", "request_cpus"),
        ("project_name = physics", "use accounting_group"),
        ("nice_user = true\naccounting_group = physics", "accounting_group decides"),
        ("ec2_ami_id = x", "ignored"),
        ("gpus_minimum_memory = 1G", "without request_gpus"),
        ("arguments = -m \u2018a b\u2019", "typographic quote"),
    ],
)
def test_one_warning_however_many_jobs(folder, lines, message):
    folder.build(f"executable = /bin/echo\n{lines}\nqueue 2\nqueue")
    (warning,) = folder.warnings
    assert warning.startswith("job.sub:2: ")
    assert message in warning


@pytest.mark.parametrize(
    "lines",
    [
        "outptu = x\narguments = $(outptu)",
        "manifest = x\narguments = $(manifest)",
        "container_image = $(unset)",
        "transfer_output = true\nnice_user = false",
        '+TransferOutput = ""',
        "request_memory = 4MB",
        "arguments = it\u2019s",
    ],
)
def test_no_warning(folder, lines):
    folder.ad(lines)
    assert folder.warnings == []


def test_a_key_after_the_last_queue_statement(folder):
    folder.build("shell = true\nqueue\noutput = x")
    assert folder.warnings[0].startswith("job.sub:3: output comes after the last queue statement")


def test_the_manual_lists_every_supported_key():
    manual = (Path(__file__).parents[2] / "docs/submit.md").read_text()
    assert [key for key in keys.SUPPORTED if f"`{key}`" not in manual] == []


PIECES = [
    "$(Process)",
    "$(",
    ")",
    '"',
    "'",
    "\\",
    " ",
    ",",
    ";",
    "=",
    "/",
    "..",
    ".",
    "a",
    "1",
    "-",
]
PIECES += ["GB", "1e999", "true", "undefined", "\u201c", "\u0663", "\udce9", "[", ":", "]", "in "]
VALUE = st.lists(st.sampled_from(PIECES), max_size=5).map("".join)


@settings(max_examples=300, suppress_health_check=list(HealthCheck))
@given(st.sampled_from([*keys.SUPPORTED, "+A", "request_x1"]), VALUE, st.just("2") | VALUE)
def test_any_value_gives_valid_ads_or_a_refusal(folder, key, value, queue):
    try:
        ads = folder.ads(f"executable = /bin/echo\n{key} = {value}\nqueue {queue[:3]}")
    except KunturError as error:
        outcome = [str(error).isprintable() and error.place.line]
    else:
        outcome = [expression(text).text for ad in ads[:2] for text in ad.texts().values()]
    assert all(outcome)


def test_a_job_that_checkpoints_needs_a_slot_that_knows_how(folder):
    requirements = folder.ad("checkpoint_exit_code = 0").text("Requirements")
    assert requirements.endswith(" && TARGET.HasSelfCheckpointTransfers")
