"""The table of subcommands."""

from importlib import import_module
from types import ModuleType
from typing import NamedTuple


class Command(NamedTuple):
    name: str
    module: str
    summary: str
    condor_name: str = ""

    def load(self) -> ModuleType:
        return import_module(f"kuntur._cli.{self.module}")


GROUPS = {
    "Run jobs": (
        Command("run", "run.command", "submit jobs and watch them, with or without a pool"),
        Command("tasks", "tasks", "run many short jobs on a few workers, or on volunteers"),
        Command("submit", "submit", "queue the jobs of a submit file", "condor_submit"),
        Command("submit_dag", "submit_dag", "queue a graph of jobs", "condor_submit_dag"),
        Command("rerun", "sweep.rerun", "submit the rows of a sweep again"),
        Command("wait", "wait", "wait for jobs to finish", "condor_wait"),
        Command("transfer_data", "transfer_data", "fetch spooled outputs", "condor_transfer_data"),
        Command("project", "project.command", "keep a BOINC project, and invite volunteers to it"),
    ),
    "Look": (
        Command("q", "listing.q", "list the jobs in the queue", "condor_q"),
        Command("watch_q", "watch_q.command", "watch jobs, with the time left", "condor_watch_q"),
        Command("why", "why.command", "say why jobs are not running"),
        Command("tail", "inside.tail", "show a running job's output so far", "condor_tail"),
        Command("ssh_to_job", "inside.ssh_to_job", "open a shell in a job", "condor_ssh_to_job"),
        Command("history", "listing.history", "list jobs that have left it", "condor_history"),
        Command("report", "sweep.report", "list a sweep's rows, with their outcomes and use"),
        Command("status", "listing.status", "list the pool's slots", "condor_status"),
        Command("userprio", "admin.userprio", "show and set users' priorities", "condor_userprio"),
        Command("demand", "listing.demand", "list the idle jobs' needs, for an autoscaler"),
        Command("web", "web", "serve a live page of the machines, the queue and DAGs"),
    ),
    "Change jobs": (
        Command("rm", "acting.rm", "remove jobs", "condor_rm"),
        Command("hold", "acting.hold", "stop jobs until they are released", "condor_hold"),
        Command("release", "acting.release", "let held jobs run", "condor_release"),
        Command("vacate_job", "acting.vacate_job", "make jobs start again", "condor_vacate_job"),
        Command("qedit", "acting.qedit", "change attributes of queued jobs", "condor_qedit"),
        Command("prio", "acting.prio", "change the order of your jobs", "condor_prio"),
    ),
    "Keep a pool": (
        Command("up", "pool.up", "start a pool"),
        Command("env", "pool.env", "print shell exports that select a pool"),
        Command("health", "pool.health", "check that each daemon answers"),
        Command("doctor", "pool.doctor", "check this machine, and say how to mend what is wrong"),
        Command("metrics", "metrics", "print the daemons' metrics, or serve them to Prometheus"),
        Command("usage", "usage", "add up the hours that were requested and used"),
        Command("logs", "logs", "tell one job's story, from every daemon's log"),
        Command("down", "pool.down", "stop a pool"),
        Command("config", "config", "show settings", "condor_config_val"),
        Command("reconfig", "reconfig", "apply changed settings", "condor_reconfig"),
        Command("backup", "pool.backup", "copy a pool's queue, history and keys, while it runs"),
        Command("advertise", "listing.advertise", "send ads to the pool", "condor_advertise"),
    ),
    "Share a pool": (
        Command("invite", "membership.invite", "print the line that lets a machine or person in"),
        Command("join", "membership.join", "join a pool with that line"),
        Command("token", "membership.token", "list, revoke and renew what lets them in"),
        Command("glidein", "glidein.command", "borrow nodes from a Slurm cluster while jobs wait"),
    ),
    "Manage machines": (
        Command("off", "admin.off", "stop daemons", "condor_off"),
        Command("on", "admin.on", "start daemons that are off", "condor_on"),
        Command("restart", "admin.restart", "stop daemons and start them again", "condor_restart"),
        Command("vacate", "admin.vacate", "evict the jobs on a machine", "condor_vacate"),
        Command("drain", "admin.drain", "empty a machine, and keep it empty", "condor_drain"),
        Command("retire", "admin.retire", "take a machine out of the pool if it is idle"),
        Command("backfill", "backfill.command", "lend idle cores to BOINC, and see its tasks"),
    ),
    "Other": (
        Command("version", "version", "show the version", "condor_version"),
        Command("completion", "completion", "print a completion script for bash or zsh"),
    ),
}

COMMANDS = {
    name: command
    for group in GROUPS.values()
    for command in group
    for name in (command.name, command.condor_name)
    if name
}
