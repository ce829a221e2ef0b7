"""Every key that HTCondor knows: those that Kuntur translates, and what it says about the rest."""

import re
from collections.abc import Container
from functools import cache
from typing import NamedTuple

from kuntur._text import nearest

# Each key, and its other spellings. Any key may also be written without its underscores.
SUPPORTED: dict[str, tuple[str, ...]] = {
    "universe": ("jobuniverse",),
    "executable": ("cmd",),
    "shell": (),
    "container_image": (),
    "docker_image": (),
    "transfer_container": (),
    "docker_network_type": (),
    "docker_override_entrypoint": (),
    "arguments": ("args",),
    "environment": ("env",),
    "getenv": ("get_env",),
    "initialdir": ("initial_dir", "iwd", "job_iwd"),
    "input": ("stdin",),
    "output": ("stdout",),
    "error": ("stderr",),
    "log": ("userlog",),
    "stream_output": ("streamout",),
    "stream_error": ("streamerr",),
    "should_transfer_files": (),
    "when_to_transfer_output": (),
    "transfer_executable": (),
    "transfer_input_files": (),
    "transfer_output_files": (),
    "transfer_output_remaps": (),
    "output_destination": (),
    "transfer_plugins": (),
    "preserve_relative_paths": (),
    "checkpoint_exit_code": ("successcheckpointexitcode",),
    "transfer_checkpoint_files": ("transfercheckpoint",),
    "request_cpus": (),
    "request_memory": (),
    "retry_request_memory": (),
    "retry_request_memory_increase": (),
    "retry_request_memory_max": (),
    "request_disk": (),
    "request_gpus": (),
    "require_gpus": (),
    "gpus_minimum_capability": ("gpusmincapability",),
    "gpus_maximum_capability": ("gpusmaxcapability",),
    "gpus_minimum_memory": ("gpusminmemory",),
    "gpus_minimum_runtime": ("gpusminruntime",),
    "cuda_version": (),
    "image_size": (),
    "disk_usage": (),
    "requirements": (),
    "rank": ("preferences",),
    "priority": ("prio", "jobprio"),
    "accounting_group": (),
    "accounting_group_user": ("acctgroupuser",),
    "nice_user": (),
    "concurrency_limits": (),
    "concurrency_limits_expr": (),
    "batch_name": ("jobbatchname",),
    "description": ("jobdescription",),
    "notification": ("jobnotification",),
    "hold": (),
    "kill_sig": (),
    "job_max_vacate_time": (),
    "max_job_retirement_time": (),
    "job_lease_duration": (),
    "max_retries": ("jobmaxretries",),
    "retry_until": (),
    "success_exit_code": ("jobsuccessexitcode",),
    "on_exit_remove": (),
    "on_exit_hold": (),
    "on_exit_hold_reason": (),
    "on_exit_hold_subcode": (),
    "periodic_hold": (),
    "periodic_hold_reason": (),
    "periodic_hold_subcode": (),
    "periodic_release": (),
    "periodic_remove": (),
    "periodic_vacate": (),
    "allowed_execute_duration": (),
    "allowed_job_duration": (),
    "leave_in_queue": ("leavejobinqueue",),
    "max_idle": ("materialize_max_idle", "jobmaterializemaxidle"),
    "max_materialize": ("jobmaterializelimit",),
}


class Unsupported(NamedTuple):
    refused: bool
    """Whether ignoring the key would change the result. If not, it only gets a warning."""
    keys: str
    """Separated by spaces. A `*` stands for any text."""
    reason: str
    remedy: str = "remove the line"
    already: tuple[str, ...] = ()
    """Values that ask for what Kuntur does anyway."""


_REFUSED, _IGNORED = True, False
_OFF, _ON = ("false", "no", "f", "0"), ("true", "yes", "t", "1")

UNSUPPORTED = (
    Unsupported(
        _REFUSED,
        "singularity_image",
        "an image is named by a key",
        "write container_image = IMAGE",
    ),
    Unsupported(
        _IGNORED,
        "docker_pull_policy docker_send_credentials",
        "an image is pulled only if Docker lacks it, with the machine's credentials",
        "name the image by its digest, or by a new tag",
    ),
    Unsupported(
        _REFUSED,
        "checkpoint_destination",
        "checkpoints are kept on the submit machine",
    ),
    Unsupported(
        _REFUSED,
        "deferral_time cron_minute cron_hour cron_day_of_month cron_month cron_day_of_week",
        "jobs cannot be deferred",
        "write hold = true and periodic_release = time() >= WHEN, or submit from cron",
    ),
    Unsupported(
        _REFUSED,
        "output_directory",
        "outputs return to initialdir",
        "set initialdir, or move them with transfer_output_remaps",
    ),
    Unsupported(
        _REFUSED,
        "public_input_files transfer_common_input common_input_files",
        "machines cache large inputs unasked",
        "list the files in transfer_input_files",
    ),
    Unsupported(
        _REFUSED,
        "*_access_key_id_file *_secret_access_key_file",
        "URLs are not signed for a job",
        "use an https URL that is signed already, or a plugin",
    ),
    Unsupported(
        _REFUSED,
        "transfer_input transfer_output transfer_error",
        "standard input, output and error are always transferred with the other files",
        "to use files on the execute machine, redirect them in a script",
        _ON,
    ),
    Unsupported(
        _REFUSED,
        "stream_input",
        "standard input is not streamed",
        "remove the line, and the file is sent when the job starts",
        _OFF,
    ),
    Unsupported(
        _REFUSED,
        "erase_output_and_error_on_restart",
        "each run replaces the output of the last",
        "have the job append to a file on a shared file system",
        _ON,
    ),
    Unsupported(
        _REFUSED,
        "max_transfer_input_mb max_transfer_output_mb",
        "transfers have no size limit",
        already=("-1",),
    ),
    Unsupported(
        _REFUSED,
        "x509userproxy use_x509userproxy use_scitokens use_scitoken scitokens_file "
        "use_oauth_services send_credential",
        "credentials are not managed",
        "send the credential in transfer_input_files",
        _OFF,
    ),
    Unsupported(
        _REFUSED,
        "encrypt_execute_directory",
        "scratch directories are not encrypted",
        "ask the administrator to put EXECUTE on an encrypted disk",
        _OFF,
    ),
    Unsupported(
        _REFUSED,
        "retry_request_* on_evict_checks",
        "only the request for memory is raised after an eviction",
        "use retry_request_memory, or write a request such as 1024 * (NumJobStarts + 1)",
    ),
    Unsupported(
        _REFUSED,
        "noop_job skip_if_dataflow",
        "every job is run",
        "leave such jobs out of the queue statement",
        _OFF,
    ),
    Unsupported(
        _REFUSED,
        "remove_kill_sig hold_kill_sig",
        "one signal serves for every stop",
        "use kill_sig",
    ),
    Unsupported(
        _REFUSED,
        "arguments2 environment2",
        "one key takes both syntaxes",
        "drop the 2 from its name",
    ),
    Unsupported(
        _REFUSED,
        "remote_initialdir primary_unix_group stack_size mount_under_scratch tool_daemon_cmd "
        "suspend_job_at_exec",
        "a job's process cannot be set up in this way",
        "make the executable a script that does it",
        _OFF,
    ),
    Unsupported(_REFUSED, "want_job_networking", "jobs share the machine's network", already=_ON),
    Unsupported(_REFUSED, "want_io_proxy", "there is no Chirp proxy", already=_OFF),
    Unsupported(_REFUSED, "log_xml", "the event log is always text", already=_OFF),
    Unsupported(_REFUSED, "dagman_log", "a job has one event log", "use log"),
    Unsupported(
        _REFUSED,
        "grid_resource",
        "jobs run in this pool only",
        "submit to the other system directly",
    ),
    Unsupported(
        _IGNORED,
        "machine_count node_count",
        "a job runs on one machine",
        "use request_cpus to ask for more cores",
    ),
    Unsupported(_IGNORED, "notify_user email_attributes", "no mail is sent"),
    Unsupported(
        _IGNORED, "project_name", "usage is not counted by project", "use accounting_group"
    ),
    Unsupported(
        _IGNORED, "request_cpu request_cores", "it is not a key", "did you mean request_cpus?"
    ),
    Unsupported(_IGNORED, "request_gpu", "it is not a key", "did you mean request_gpus?"),
    Unsupported(
        _IGNORED, "request_mem request_ram", "it is not a key", "did you mean request_memory?"
    ),
    Unsupported(
        _IGNORED,
        "request_gpu_memory request_gpus_memory",
        "it is not a key",
        "did you mean gpus_minimum_memory?",
    ),
    Unsupported(
        _IGNORED,
        "kill_sig_timeout want_graceful_removal",
        "a job that is stopped gets kill_sig, and then time to exit",
        "set that time with job_max_vacate_time",
    ),
    Unsupported(
        _IGNORED,
        "encrypt_input_files encrypt_output_files dont_encrypt_input_files "
        "dont_encrypt_output_files",
        "every transfer within the pool is encrypted",
        "remove the line, and use https in any URL",
    ),
    Unsupported(_IGNORED, "skip_filechecks", "files are always checked", already=_OFF),
    Unsupported(_IGNORED, "run_as_owner", "the pool decides who a job runs as", already=_ON),
    Unsupported(
        _IGNORED,
        "keep_claim_idle next_job_start_delay",
        "a claim runs the next job at once, or is given up",
    ),
    Unsupported(
        _IGNORED,
        "job_ad_information_attrs job_machine_attrs job_machine_attrs_history_length "
        "match_list_length submit_event_* ulog_execute_attrs manifest manifest_dir starter_debug "
        "starter_log core_size batch_id jobset memory_usage",
        "this is not recorded",
    ),
    Unsupported(
        _IGNORED,
        "arc_* aws_region azure_* cloud_label_* ec2_* gce_* wantnametag batch_extra_submit_args "
        "batch_project batch_queue batch_runtime delegate_job_gsi_credentials_lifetime "
        "vm_* xen_* jar_files java_vm_* parallel_script_* docker_* container_* *_container_port "
        "*_oauth_permissions *_oauth_resource tool_daemon_* noop_job_exit_* "
        "deferral_window deferral_prep_time cron_window cron_prep_time interactive_* "
        "load_profile rendezvousdir dagman_job_id",
        "it belongs to a universe or a feature that this job does not use",
    ),
    Unsupported(
        _IGNORED,
        "allow_arguments_v1 allow_environment_v1 append_files buffer_block_size buffer_files "
        "buffer_size compress_files copy_to_spool exit_requirements fetch_files file_remaps "
        "local_files",
        "it is obsolete",
    ),
)

# Older submit files ask for these as `+Name`.
_REFUSED_ATTRIBUTES = {
    **dict.fromkeys(("containerimage", "dockerimage", "singularityimage"), "singularity_image"),
    "deferraltime": "deferral_time",
}

_CUSTOM_REQUEST = re.compile(r"request_([a-z]\w+)", re.IGNORECASE)
_NAMED = {key: row for row in UNSUPPORTED for key in row.keys.split() if "*" not in key}
_BY_SPELLING = {key.replace("_", ""): row for key, row in _NAMED.items()} | _NAMED
_FAMILIES = [(key.split("*"), row) for row in UNSUPPORTED for key in row.keys.split() if "*" in key]


# Where a file has several spellings of one key, the first of these wins.
_KEY_OF = {
    name: key for key, others in SUPPORTED.items() for name in (key, key.replace("_", ""), *others)
}


def names_in_use(written: Container[str]) -> dict[str, str]:
    """The spelling that sets each supported key, given the names that a file sets."""
    return {key: name for name, key in reversed(_KEY_OF.items()) if name in written}


def is_supported(name: str) -> bool:
    return name.lower() in _KEY_OF


def is_known(key: str) -> bool:
    return key.startswith("my.") or bool(
        is_supported(key) or unsupported(key) or custom_resource(key)
    )


@cache
def unsupported(name: str) -> Unsupported | None:
    name = name.lower()
    if is_supported(name):
        return None
    if name.startswith("my."):
        return _NAMED.get(_REFUSED_ATTRIBUTES.get(name[3:], ""))
    in_family = (
        row for (head, tail), row in _FAMILIES if name.startswith(head) and name.endswith(tail)
    )
    return _BY_SPELLING.get(name) or next(in_family, None)


def custom_resource(name: str) -> str | None:
    """`Licences`, for `request_Licences`."""
    request = _CUSTOM_REQUEST.fullmatch(name)
    return request[1] if request and not is_supported(name) and not unsupported(name) else None


def nearest_key(word: str) -> str | None:
    return nearest(word, [*SUPPORTED, *_NAMED])
