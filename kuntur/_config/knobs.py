"""Every knob, declared once. docs/knobs.md is generated from these classes."""

from dataclasses import dataclass
from typing import Literal

from kuntur._config.kinds import (
    Address,
    Amount,
    Arguments,
    Bytes,
    CgroupPath,
    Count,
    Daemons,
    Duration,
    Environment,
    Expression,
    Factor,
    File,
    Folder,
    Fraction,
    Host,
    Mounts,
    Name,
    Names,
    Port,
    Program,
    Programs,
    Seconds,
    UidRange,
    knob,
)


@dataclass(frozen=True)
class DaemonSettings:
    """Every daemon"""

    log: Folder = knob("$(LOCAL_DIR)/log", "The folder of the daemons' logs.", fixed=True)
    log_format: Literal["text", "json"] = knob("text", "Lines for people, or one object a line.")
    log_level: Literal["debug", "info", "warning", "error"] = knob(
        "info", "The least severe entry that is logged. `debug` adds each step of each job."
    )
    max_default_log: Bytes = knob("10 MB", "The size at which a log is rotated.")
    max_num_default_log: Count = knob("1", "How many rotated logs each daemon keeps.")
    full_hostname: Name = knob("$(DETECTED_HOSTNAME)", "This machine's name in ads.", fixed=True)
    uid_domain: Name = knob(
        "$(FULL_HOSTNAME)",
        "The domain in users' names, as in `ada@domain`. In root's shared pool, only jobs of a "
        "startd's own domain run as their owners.",
        fixed=True,
    )
    filesystem_domain: Name = knob(
        "$(FULL_HOSTNAME)",
        "Machines with the same value share a file system, so `IF_NEEDED` transfers nothing.",
    )
    network_interface: Address | None = knob(
        "",
        "The IP address that a shared pool listens on. If empty, every one. A personal pool "
        "listens only on loopback.",
        fixed=True,
    )
    network_hostname: Host | None = knob(
        "",
        "The name or address by which a shared pool's other hosts reach this one. If empty, "
        "`NETWORK_INTERFACE`, or else the address of the default route's interface.",
        fixed=True,
    )
    daemon_shutdown: Expression | None = knob(
        "", "When this is true of the daemon's own ad, it stops gracefully and is not restarted."
    )
    daemon_shutdown_fast: Expression | None = knob("", "Likewise, but it kills its jobs at once.")


@dataclass(frozen=True)
class MasterSettings(DaemonSettings):
    """Master"""

    daemon_list: Daemons = knob(
        "MASTER COLLECTOR NEGOTIATOR SCHEDD STARTD",
        "The daemons that the master keeps running.",
        fixed=True,
    )
    master_backoff_ceiling: Seconds = knob(
        "60", "The longest wait before a restart. The wait starts at 0.1 s and doubles."
    )
    master_recover_factor: Seconds = knob(
        "30", "A daemon that has run this long is restarted at once when it next dies."
    )
    not_responding_timeout: Seconds = knob(
        "300", "A daemon that fails its health check for this long is killed and restarted."
    )
    shutdown_graceful_timeout: Seconds = knob(
        "10", "How long running jobs have, from their soft signal, to exit when the pool stops."
    )


@dataclass(frozen=True)
class CollectorSettings(DaemonSettings):
    """Collector"""

    collector_port: Port = knob(
        "0", "Its port. With 0, a free one is chosen and kept. A shared pool has 9618.", fixed=True
    )
    classad_lifetime: Seconds = knob(
        "900",
        "How long an ad that nobody renews is kept, unless it has a `ClassAdLifetime`. A "
        "daemon's ad has at least 2 s.",
    )


@dataclass(frozen=True)
class NegotiatorSettings(DaemonSettings):
    """Negotiator"""

    negotiator_interval: Seconds = knob(
        "60", "The longest time between negotiations. Any change starts one at once."
    )
    accountant_database_file: File = knob(
        "$(SPOOL)/accounting.sqlite", "Where priorities and usage are kept.", fixed=True
    )
    priority_halflife: Seconds = knob(
        "86400", "The time in which past usage loses half its effect on a submitter's priority."
    )
    default_prio_factor: Factor = knob(
        "1000", "Multiplies the priority of a submitter who has no other factor. Lower is better."
    )
    nice_user_prio_factor: Factor = knob("1e10", "The factor of jobs that set `nice_user`.")
    negotiator_pre_job_rank: Expression | None = knob(
        "(10000000 * My.Rank) + (1000000 * (RemoteOwner =?= UNDEFINED)) + "
        "((My.BackfillDisplacedSlack - 1000000000) ?: (0 - (100000 * Cpus) - Memory))",
        "Orders the slots (`MY`) for a job, highest first, before the job's own `Rank` does. The "
        "default fills the smallest slot that fits without displacing backfill, or else displaces "
        "what has most slack. Here, empty means no order.",
    )
    negotiator_post_job_rank: Expression | None = knob(
        "(RemoteOwner =?= UNDEFINED) * (ifThenElse(isUndefined(KFlops), 1000, KFlops) - SlotID)",
        "Orders the slots that are still tied after the job's `Rank`. Here, empty means no order.",
    )
    negotiator_consider_preemption: bool = knob(
        "true", "Whether jobs are evicted at all for a machine's `RANK` or for priority."
    )
    preemption_requirements: Expression = knob(
        "False",
        "Whether the job on a slot (`MY`) may be evicted for a submitter who is further under "
        "their share.",
    )
    preemption_rank: Expression | None = knob(
        "(RemoteUserPrio * 1000000) - ifThenElse(isUndefined(TotalJobRuntime), 0, TotalJobRuntime)",
        "Orders the jobs that could be evicted, highest first. Here, empty means no order.",
    )
    reservation_delay: Duration = knob(
        "10", "How long a large job waits behind small ones before a machine is reserved for it."
    )
    max_reserved_fraction: Fraction = knob(
        "0.1",
        "The share of partitionable slots that may be reserved at once. One always may, unless "
        "this is 0.",
    )


@dataclass(frozen=True)
class ScheddSettings(DaemonSettings):
    """Schedd"""

    spool: Folder = knob(
        "$(LOCAL_DIR)/spool", "The folder of the queue and its history.", fixed=True
    )
    schedd_name: Name = knob("$(FULL_HOSTNAME)", "The schedd's name in the pool.", fixed=True)
    schedd_port: Port = knob(
        "0", "Its port. With 0, a free one is chosen and kept. A shared pool has 9619.", fixed=True
    )
    job_default_lease_duration: Count = knob(
        "300", "Seconds that a job runs on without its schedd, unless it sets `job_lease_duration`."
    )
    max_jobs_per_submission: Count = knob("1000000", "The most jobs that one submit may queue.")
    max_jobs_per_owner: Count = knob(
        "2000000",
        "The most jobs that one owner may have in the queue, with those that `max_idle` or "
        "`max_materialize` keeps back.",
    )
    max_history_jobs: Count | None = knob(
        "",
        "The most jobs that the history keeps. Those that left first are dropped. Empty means "
        "5,000,000, or as many as it had when the schedd started, if that is more.",
    )
    max_spool_mb_per_owner: Amount = knob(
        "10240", "The most megabytes of inputs and outputs that one owner's spooled jobs may have."
    )
    max_jobs_running: Amount | None = knob(
        "", "The most jobs that this schedd runs on slots at once. Empty means no cap."
    )
    max_jobs_running_per_owner: Amount | None = knob("", "Likewise, of each owner's.")
    black_hole_seconds: Amount = knob(
        "10",
        "A job that fails within so many seconds counts against its machine, and is retried on "
        "another. With 0, no machine is avoided or rested.",
    )
    max_concurrent_uploads: Count = knob("8", "How many jobs' inputs are sent at once.", fixed=True)
    max_concurrent_downloads: Count = knob(
        "8", "How many jobs' outputs are received at once.", fixed=True
    )
    periodic_expr_interval: Seconds = knob(
        "5", "The least time between checks of the periodic expressions. A long queue takes longer."
    )
    system_periodic_hold: Expression | None = knob("", "Holds any job for which it is true.")
    system_periodic_hold_reason: Expression | None = knob("", "Gives that hold its reason.")
    system_periodic_hold_subcode: Expression | None = knob("", "Gives that hold its subcode.")
    system_periodic_release: Expression | None = knob(
        "", "Releases any job for which it is true, unless a user held it."
    )
    system_periodic_remove: Expression | None = knob("", "Removes any job for which it is true.")
    system_periodic_vacate: Expression | None = knob("", "Evicts any job for which it is true.")
    system_periodic_hold_names: Names = knob(
        "",
        "Further holds: each `SYSTEM_PERIODIC_HOLD_<name>`, with its `_REASON` and `_SUBCODE`.",
        lists=[f"SYSTEM_PERIODIC_HOLD_{{}}{part}" for part in ("", "_REASON", "_SUBCODE")],
    )
    system_periodic_release_names: Names = knob(
        "", "Likewise, for releases.", lists=["SYSTEM_PERIODIC_RELEASE_{}"]
    )
    system_periodic_remove_names: Names = knob(
        "", "Likewise, for removals.", lists=["SYSTEM_PERIODIC_REMOVE_{}"]
    )
    system_periodic_vacate_names: Names = knob(
        "", "Likewise, for evictions.", lists=["SYSTEM_PERIODIC_VACATE_{}"]
    )
    submit_requirement_names: Names = knob(
        "",
        "A submit or an edit is refused unless each `SUBMIT_REQUIREMENT_<name>` is true of its "
        "jobs. `_REASON` gives the message, and a true `_IS_WARNING` lets the jobs in with it.",
        lists=[f"SUBMIT_REQUIREMENT_{{}}{part}" for part in ("", "_REASON", "_IS_WARNING")],
    )
    start_local_universe: Expression = knob(
        "TotalLocalJobsRunning < 200", "Whether the schedd starts a local job, the `TARGET`."
    )


@dataclass(frozen=True)
class StartdSettings(DaemonSettings):
    """Startd"""

    execute: Folder = knob(
        "$(LOCAL_DIR)/execute", "The folder of the jobs' scratch directories.", fixed=True
    )
    startd_name: Name = knob(
        "$(FULL_HOSTNAME)", "The part of each slot's name after the `@`.", fixed=True
    )
    slot_uid_range: UidRange = knob(
        "1900000000-1900004095",
        "In root's shared pool, the uids for jobs that cannot run as their owners. Any that a user "
        "or group has is left out.",
        fixed=True,
    )
    num_cpus: Count = knob("$(DETECTED_CPUS)", "The cores to offer.")
    reserved_memory: Amount = knob(
        "min({$(DETECTED_MEMORY) / 2, max({384, $(DETECTED_MEMORY) / 20}), 4096})",
        "What `ALL_JOBS_MEMORY_LIMIT` leaves by default for the daemons and the system, in MB.",
    )
    all_jobs_memory_limit: Count = knob(
        "$(DETECTED_MEMORY) - ($(RESERVED_MEMORY))",
        "The most that this startd's jobs may use together, in MB.",
    )
    memory: Count = knob("($(ALL_JOBS_MEMORY_LIMIT))", "The memory to offer, in MB.")
    reserved_disk: Amount = knob("0", "Free space under `EXECUTE` that is not offered, in MB.")
    input_cache_size: Bytes = knob(
        "10 GB",
        "The most that is kept under `EXECUTE` of inputs that jobs may share. It never takes more "
        "than it leaves free. With 0, none is kept.",
    )
    enable_url_transfers: bool = knob("true", "Whether jobs with URLs may run here.", fixed=True)
    filetransfer_plugins: Programs = knob(
        "",
        "Programs that serve further schemes, or replace what is built in.",
        fixed=True,
    )
    url_transfer_tries: Count = knob(
        "6",
        "How often an `http`, `https` or `file` URL is tried, if its trouble may pass.",
    )
    url_stall_timeout: Seconds = knob("60", "A try over HTTP fails if nothing moves for this long.")
    max_file_transfer_plugin_lifetime: Duration = knob(
        "72000", "The longest that one URL, or one call of a plugin, may take. 0 is no limit."
    )
    docker: str = knob("docker", "The program for Docker's containers. Here, empty means none.")
    singularity: str = knob("apptainer", "The same, for Apptainer's.")
    container_mounts: Mounts = knob(
        "", "Folders that every container sees. Each is read-only, unless `:rw` follows it."
    )
    enable_ssh_to_job: bool = knob("true", "Whether a job's owner may have a shell in it.")
    startd_attrs: Names = knob(
        "", "Other knobs to publish as attributes of each slot.", lists=["{}"]
    )
    update_interval: Seconds = knob("300", "The longest time between updates of a slot's ad.")
    polling_interval: Seconds = knob(
        "5", "How often the machine is probed and the policy checked, besides on each event."
    )
    claim_worklife: Amount = knob("1200", "Seconds after which a claim starts no further job.")
    startd_detect_gpus: bool = knob(
        "true", "Whether to offer the GPUs that NVML finds. Here, empty means false.", fixed=True
    )
    console_devices: Names = knob("", "Further devices under `/dev` that count as the console.")
    startd_noclaim_shutdown: Amount = knob(
        "0", "Seconds without a claim after which the startd exits for good. 0 means never."
    )
    startd_max_lease_duration: Count | None = knob(
        "", "Shortens the lease of any job here to this many seconds, which are at least 10."
    )
    end_of_life: Count | None = knob(
        "",
        "The Unix time at which this machine goes away. It starts no job that says it needs "
        "longer, and leaves the pool just before.",
        fixed=True,
    )
    black_hole_rest: Seconds = knob(
        "600", "How long a machine that fails jobs takes none. A relapse doubles it, up to 16-fold."
    )
    base_cgroup: CgroupPath | None = knob(
        ".",
        "Where cgroups are made: beneath the one that the pool was started in, or with a leading "
        "`/` from the root. Here, empty means that none is.",
        fixed=True,
    )
    require_cgroups: bool = knob(
        "false",
        "Whether the startd refuses to start without cgroups for memory, CPU and processes, and "
        "refuses a job whose limits the kernel does not take.",
    )
    cgroup_memory_limit_policy: Literal["hard", "soft", "none", "custom"] = knob(
        "hard",
        "Which limit a slot's memory is for its job. With `custom`, only the next two set any.",
    )
    cgroup_hard_memory_limit_expr: Expression | None = knob(
        "", "The MB at which a job is killed. In these, the slot is `MY` and the job `TARGET`."
    )
    cgroup_soft_memory_limit_expr: Expression | None = knob(
        "", "The MB past which a job is the first to go when memory runs short."
    )
    cgroup_low_memory_limit: Expression | None = knob(
        "", "On v2, the MB that the kernel takes from a job last. If empty, its soft limit."
    )
    disable_swap_for_job: bool = knob(
        "true", "Whether jobs get no swap, unless the next gives some."
    )
    cgroup_swap_limit_expr: Expression | None = knob("", "The MB of swap that a job may use.")
    cgroup_swappiness: Expression | None = knob(
        "", "From 0 to 200. v2 has none: there 0 forbids swap, and other values are reported."
    )
    cgroup_cpu_limit_expr: Expression | None = knob(
        "",
        "The most cores that a job may keep busy, such as `Cpus`. If empty, it may use idle ones.",
    )
    cgroup_process_limit_expr: Expression | None = knob(
        "4096 * Cpus", "The most processes and threads that a job may have."
    )
    cgroup_job_files: Expression | None = knob(
        "", "Any other files of a job's cgroup, as in `['io.weight' = 50 * Cpus]`."
    )
    startd_enforce_disk_limits: bool = knob(
        "false", "Whether a job is held when its sandbox outgrows its slot's disk."
    )
    slot_weight: Expression = knob("Cpus", "What holding a slot counts as, in shares and quotas.")
    start: Expression = knob("True", "Whether a slot starts a job. In these, the job is `TARGET`.")
    is_owner: Expression = knob(
        "False", "Whether an unclaimed slot is its owner's, and takes none."
    )
    rank: Expression = knob("0", "How much the slot likes a job. A better one evicts a worse.")
    want_suspend: Expression = knob("False", "If true `SUSPEND` is checked, and else `PREEMPT`.")
    suspend: Expression = knob("False", "Whether to stop the job's processes for now.")
    continue_: Expression = knob("True", "Whether to let a suspended job go on.")
    preempt: Expression = knob("False", "Whether to evict the job, after its retirement time.")
    want_hold: Expression = knob("False", "Like `PREEMPT`, but the job is then held.")
    want_hold_reason: Expression | None = knob("", "Gives that hold its reason.")
    want_hold_subcode: Expression | None = knob("", "Gives that hold its subcode.")
    maxjobretirementtime: Expression = knob(
        "0", "Seconds from its start, suspensions aside, for which a job is safe from eviction."
    )
    want_vacate: Expression = knob("True", "Whether an evicted job gets its soft signal first.")
    machinemaxvacatetime: Expression = knob("600", "Seconds between the soft signal and the kill.")
    kill: Expression = knob("False", "Whether to kill a vacating job before that time is up.")
    enable_backfill: bool = knob("false", "Whether what no job has claimed may be lent to BOINC.")
    backfill_system: Literal["BOINC"] = knob("BOINC", "What it is lent to. There is only one.")
    start_backfill: Expression = knob("False", "Whether an unclaimed slot begins to lend.")
    evict_backfill: Expression = knob("False", "Whether it stops, as it also does on `IS_OWNER`.")
    boinc_executable: Program | None = knob("", "The client. If empty, `boinc` on the `PATH`.")
    boinc_initialdir: Folder = knob(
        "$(LOCAL_DIR)/boinc", "Its data folder, which belongs to the user that it runs as."
    )
    boinc_owner: Name | None = knob(
        "", "That user, if the startd is root. If empty, the folder's owner. It is never root."
    )
    boinc_universe: Literal["vanilla"] = knob("vanilla", "How it is run. There is only one way.")
    boinc_arguments: Arguments | None = knob("", "Further options for it.")
    boinc_environment: Environment | None = knob("", "Its variables, besides `PATH` and `HOME`.")
    boinc_output: str = knob("", "Its log. If empty, `stdoutdae.txt` in its folder.")
    boinc_error: str = knob("", "Its standard error. If empty, `stderrdae.txt` there.")
    boinc_not_responding_timeout: Seconds = knob(
        "60", "A client that takes this long to answer is killed and restarted."
    )


@dataclass(frozen=True)
class SubmitSettings:
    """Submitting"""

    job_default_requestcpus: Expression = knob("1", "The cores of a job that asks for none.")
    job_default_requestmemory: Expression = knob(
        "ifThenElse(MemoryUsage =!= undefined, MemoryUsage, 128)",
        "The memory, in MB, of a job that asks for none.",
    )
    job_default_requestdisk: Expression = knob(
        "DiskUsage", "The scratch space, in KB, of a job that asks for none."
    )
