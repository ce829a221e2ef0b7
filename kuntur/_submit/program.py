"""What a job runs: its universe, executable, arguments and environment."""

import fnmatch
import os
import re
import shutil
import signal
from typing import NamedTuple

from kuntur._errors import KunturError
from kuntur._job import words
from kuntur._job.states import INTERACTIVE, Universe
from kuntur._job.urls import is_url
from kuntur._submit import keys
from kuntur._submit.disk import absolute
from kuntur._submit.job import TYPOGRAPHIC_QUOTE, Attributes, Job
from kuntur._text import excerpt, nearest
from kuntur.classad._values import literal

_SHELL = "/bin/sh"
_OPENING_QUOTE = re.compile(rf"(?:^|[\s=]){TYPOGRAPHIC_QUOTE.pattern}")
_IN_A_SCRIPT = "use the vanilla universe, with a script that starts"
# The universes that are vanilla with an image, and the key that usually names it.
_IMAGE_KEYS = {"container": "container_image", "docker": "docker_image"}
_OTHER_UNIVERSES = {
    "java": f"{_IN_A_SCRIPT} java",
    "vm": f"{_IN_A_SCRIPT} the virtual machine",
    "parallel": "use the vanilla universe, and request_cpus for the cores of one machine",
    "grid": "submit to the other system directly",
    "scheduler": "use the local universe",
    "standard": "use the vanilla universe",
}


class Executable(NamedTuple):
    path: str
    transferred: bool
    kilobytes: int


def universe(job: Job) -> Universe:
    name = job.unquoted("universe").lower() or "vanilla"
    if name in _IMAGE_KEYS:
        return Universe.VANILLA
    for known in Universe:
        if name in (known.name.lower(), str(known.value)):
            return known
    if name in _OTHER_UNIVERSES:
        cause = f"the {name} universe is not supported"
        raise job.refusal("universe", cause, _OTHER_UNIVERSES[name])
    near = nearest(name, ["vanilla", "local", *_IMAGE_KEYS])
    remedy = f"did you mean {near}?" if near else "write vanilla, container or local"
    raise job.blame("universe", KunturError(f"{excerpt(name)} is not a universe", remedy=remedy))


def image_key(job: Job) -> str:
    """The key that names the job's image, or "" if it runs in no container."""
    key, *others = [key for key in _IMAGE_KEYS.values() if job.unquoted(key)] or [""]
    if others:
        raise job.refusal(others[0], f"it cannot be used with {key}", "remove one of the two")
    if not key and (wanted := _IMAGE_KEYS.get(job.unquoted("universe").lower())):
        raise job.refusal("universe", "the job has no image", f"set {wanted}")
    if key and job.derive(universe) is Universe.LOCAL:
        raise job.refusal(key, "the local universe runs no containers", "remove universe")
    return key


def is_interactive(job: Job) -> bool:
    key = f"my.{INTERACTIVE.lower()}"
    if key in job.written and job.derive(universe) is Universe.LOCAL:
        raise job.refusal("universe", "a local job cannot be interactive", "remove the line")
    return key in job.written and job.boolean(key, False)


def transfer_mode(job: Job) -> str:
    """The value of ShouldTransferFiles."""
    written = job.unquoted("should_transfer_files")
    on_evict = job.unquoted("when_to_transfer_output").upper() == "ON_EXIT_OR_EVICT"
    mode = {"TRUE": "YES", "FALSE": "NO"}.get(written.upper(), written.upper())
    if mode not in ("", "YES", "NO", "IF_NEEDED"):
        error = KunturError(
            f"{excerpt(written)} is not a choice", remedy="write YES, NO or IF_NEEDED"
        )
        raise job.blame("should_transfer_files", error)
    if on_evict and mode in ("NO", "IF_NEEDED"):
        raise job.refusal(
            "when_to_transfer_output",
            "ON_EXIT_OR_EVICT needs files to be transferred for certain",
            "write should_transfer_files = YES",
        )
    if job.derive(image_key):
        if mode == "NO":
            cause = "a container sees only the files that are transferred to it"
            raise job.refusal("should_transfer_files", cause, "write YES, and list the inputs")
        return "YES"
    return mode or ("YES" if on_evict else "IF_NEEDED")


def working_folder(job: Job) -> str:
    path = absolute(job.context.cwd, job.unquoted("initialdir") or ".")
    job.read("initialdir", lambda _: job.context.disk.check_working_folder(path))
    return path


def executable(job: Job) -> Executable:
    if job.text("shell"):
        return Executable(_SHELL, False, 0)
    name = job.unquoted("executable")
    if not name:
        return Executable(_SHELL if job.derive(is_interactive) else "", False, 0)
    is_in_image = bool(job.derive(image_key)) and name.startswith("/")
    transferred = job.boolean("transfer_executable", not is_in_image)
    in_place = job.derive(transfer_mode) == "NO" or job.derive(universe) is Universe.LOCAL
    if is_url(name):
        return Executable(name, True, 0)
    if not transferred and not in_place:
        # Only the execute machine knows whether it is there.
        return Executable(name, False, 0)
    path = absolute(job.context.cwd if transferred else job.derive(working_folder), name)
    kilobytes = job.read("executable", lambda _: _check_executable(job, name, path, in_place))
    return Executable(path, transferred, kilobytes)


def _check_executable(job: Job, name: str, path: str, in_place: bool) -> int:
    disk = job.context.disk
    try:
        found = disk.input(path)
    except KunturError as error:
        if not os.path.lexists(path):
            error.remedy = _where_to_find(job, name) or error.remedy
        raise
    if found.children is not None:
        raise KunturError(f"{path} is a folder", remedy="name the program inside it")
    disk.check_program(path, in_place=in_place)
    return found.kilobytes


def _where_to_find(job: Job, name: str) -> str | None:
    if "/" not in name and (found := shutil.which(name, path=job.context.environ.get("PATH", ""))):
        return f"PATH is not searched, so write executable = {found}"
    if os.path.isfile(found := absolute(job.derive(working_folder), name)):
        return f"it is looked for where you submit, not in initialdir: write executable = {found}"
    if " " in name:
        return "name only the program here, and put the rest in arguments"
    return None


def command(job: Job) -> Attributes:
    found = job.derive(executable)
    return {
        "Cmd": literal(found.path),
        "TransferExecutable": literal(found.transferred),
        "ExecutableSize": str(found.kilobytes),
    }


def kind(job: Job) -> Attributes:
    if job.text("shell"):
        for key in ("executable", "arguments"):
            # Their other spellings, `cmd` and `args`, are common names for macros.
            if key in job.written and job.text(key):
                raise job.refusal(key, "it cannot be used with shell", "remove one of the two")
    elif not (job.unquoted("executable") or job.derive(image_key) or job.derive(is_interactive)):
        cause = "the job has none"
        for name, _ in job.written.values():
            if not keys.is_supported(name) and keys.nearest_key(name) == "executable":
                cause += f", though {name} is set"
        raise job.refusal("executable", cause, "set executable, or shell, above the queue line")
    return {"JobUniverse": str(job.derive(universe).value)}


def arguments(job: Job) -> Attributes:
    if line := _command_text(job, "shell"):
        return {"Arguments": literal(words.join_new(["-c", line]))}
    written = _command_text(job, "arguments")
    found = job.read("arguments", words.written_arguments)
    if found and not words.is_new_syntax(written):
        return {"Args": literal(" ".join(found))}
    return {"Arguments": literal(words.join_new(found))}


def environment(job: Job) -> Attributes:
    _command_text(job, "environment")
    own = job.read("environment", words.written_environment)
    entries = job.derive(_inherited) | _entries(own)
    return {"Environment": literal(" ".join([entries[name] for name in sorted(entries)]))}


def _entries(variables: dict[str, str]) -> dict[str, str]:
    """Each is quoted on its own, so that those which every job inherits are quoted once."""
    return {name: words.join_environment({name: value}) for name, value in variables.items()}


def _inherited(job: Job) -> dict[str, str]:
    patterns = job.unquoted("getenv").lower().replace(",", " ").split()
    if not patterns or patterns[0] in ("false", "no", "f", "0"):
        return {}
    unwanted = [pattern[1:] for pattern in patterns if pattern.startswith("!")]
    wanted = [pattern for pattern in patterns if not pattern.startswith("!")]
    if not wanted or wanted[0] in ("true", "yes", "t", "1"):
        wanted = ["*"]

    def matches(name: str, patterns: list[str]) -> bool:
        return any(fnmatch.fnmatchcase(name.lower(), pattern) for pattern in patterns)

    environ = job.context.environ
    names = [name for name in environ if matches(name, wanted) and not matches(name, unwanted)]
    return _entries({name: environ[name] for name in names if name})


def _command_text(job: Job, key: str) -> str:
    """Typographic quotes would reach the program as letters, having grouped nothing."""
    text = job.text(key)
    if not text.isascii() and (quote := _OPENING_QUOTE.search(text)):
        cause = f"{quote[0][-1]} is a typographic quote, which groups no words"
        remedy = "retype it as a plain \" or '"
        if TYPOGRAPHIC_QUOTE.match(text):
            raise job.refusal(key, cause, remedy)
        job.warn(key, cause, remedy)
    return text


def kill_signal(job: Job) -> Attributes:
    return {"KillSig": literal(job.read("kill_sig", _signal_name))} if job.text("kill_sig") else {}


def _signal_name(text: str) -> str:
    name = text.strip('"').upper().removeprefix("SIG")
    for spelling, known in signal.Signals.__members__.items():
        if name in (spelling.removeprefix("SIG"), str(known.value)):
            return known.name
    raise KunturError(f"{excerpt(text)} is not a signal", remedy="write one such as SIGINT or 2")
