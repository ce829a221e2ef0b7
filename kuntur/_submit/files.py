"""A job's files: standard streams, the event log, and what is transferred each way."""

import os

from kuntur._errors import KunturError
from kuntur._job.urls import file_name, has_secret, is_url, public
from kuntur._job.words import remaps, written_files
from kuntur._submit.containers import sent_image
from kuntur._submit.disk import Disk, absolute
from kuntur._submit.job import Attributes, Job
from kuntur._submit.program import executable, transfer_mode, working_folder
from kuntur._submit.sizes import KILOBYTE, size
from kuntur._submit.urls import own_plugins
from kuntur._text import excerpt
from kuntur.classad._values import literal

_NOWHERE = "/dev/null"


def folder(job: Job) -> Attributes:
    return {"Iwd": literal(job.derive(working_folder))}


def stdout(job: Job) -> Attributes:
    return {"Out": literal(_stream(job, "output"))}


def stderr(job: Job) -> Attributes:
    return {"Err": literal(_stream(job, "error"))}


def _stream(job: Job, key: str) -> str:
    name = job.name_to_create(key) or _NOWHERE
    if is_url(name):
        _claim(job, key, name)
    elif name != _NOWHERE:
        path = _writable(job, key, name)
        if path == job.derive(_log_path):
            raise job.refusal(key, f"{path} is also the event log", "give each its own file")
        _claim(job, key, path)
    return name


def log(job: Job) -> Attributes:
    path = job.derive(_log_path)
    return {"UserLog": literal(path)} if path else {}


def _log_path(job: Job) -> str | None:
    name = job.name_to_create("log")
    if is_url(name):
        raise job.refusal("log", "the schedd writes it, so it cannot be a URL", "name a file")
    return _writable(job, "log", name) if name and name != _NOWHERE else None


def _writable(job: Job, key: str, name: str, *, may_be_folder: bool = False) -> str:
    path = absolute(job.derive(working_folder), name)
    try:
        if name.endswith("/") and not may_be_folder:
            raise KunturError(f"{name} is a folder", remedy="name a file inside it")
        job.context.disk.check_output(path, may_be_folder=may_be_folder)
    except KunturError as error:
        raise job.blame(key, error) from None
    return path


def _claim(job: Job, key: str, path: str) -> None:
    this = job.id
    first = job.context.writers.setdefault(path, this)
    if first != this:
        job.warn(
            key,
            f"jobs {first} and {this} would both write {public(path)}",
            "put $(Process) in its name" + (", with a remap" if key.startswith("transfer") else ""),
            kind="shared",
        )


def transfer_settings(job: Job) -> Attributes:
    mode = job.derive(transfer_mode)
    attributes = {"ShouldTransferFiles": literal(mode)}
    when = job.unquoted("when_to_transfer_output").upper() or "ON_EXIT"
    if when not in ("ON_EXIT", "ON_EXIT_OR_EVICT") and (when, mode) != ("NEVER", "NO"):
        error = KunturError(
            f"{excerpt(when)} is not supported", remedy="write ON_EXIT or ON_EXIT_OR_EVICT"
        )
        raise job.blame("when_to_transfer_output", error)
    if mode != "NO":
        attributes["WhenToTransferOutput"] = literal(when)
    for key, name in (
        ("preserve_relative_paths", "PreserveRelativePaths"),
        ("stream_output", "StreamOut"),
        ("stream_error", "StreamErr"),
    ):
        if job.text(key):
            attributes[name] = literal(job.boolean(key, False))
    return attributes


def _transfer_list(job: Job, key: str) -> list[str]:
    names = written_files(job.text(key))
    if names and job.derive(transfer_mode) == "NO":
        raise job.refusal(
            key,
            "nothing is transferred with should_transfer_files = NO",
            "remove the list, or write should_transfer_files = YES",
        )
    return names


def _keeps_paths(job: Job) -> bool:
    return job.boolean("preserve_relative_paths", False)


class _Sandbox:
    """Which input lands on each name."""

    def __init__(self, disk: Disk) -> None:
        self._disk = disk
        self._sources: dict[str, str] = {}

    def add(self, name: str, path: str, *, keep_path: bool) -> None:
        """Add an input by its name as listed, and the path that this stands for."""
        if is_url(name):
            self._land(f"./{file_name(name)}", name)
        elif keep_path and not name.startswith("/"):
            if ".." in name.split("/"):
                raise KunturError(
                    f"with preserve_relative_paths, {name} would land outside the sandbox",
                    remedy="write its absolute path, which lands under its last name",
                )
            target = os.path.normpath(name)
            self._land("." if target == "." else f"./{target}", path)
        elif name.rpartition("/")[2] in ("", ".", ".."):
            self._land(".", path)
        else:
            self._land(f"./{path.rpartition('/')[2]}", path)

    def _land(self, target: str, path: str) -> None:
        if target == ".":
            self._merge(target, path)
            return
        other = self._sources.setdefault(target, path)
        if other == path or os.path.realpath(other) == os.path.realpath(path):
            return
        if not (os.path.isdir(other) and os.path.isdir(path)):
            both = f"{public(other)} and {public(path)}"
            raise KunturError(
                f"{both} would both land on {target[2:]} in the sandbox",
                remedy="rename one, or keep their folders with preserve_relative_paths = true",
            )
        self._merge(target, other)
        self._merge(target, path)

    def _merge(self, target: str, folder: str) -> None:
        for child in self._disk.input(folder).children or ():
            self._land(f"{target}/{child}", f"{folder}/{child}")


def inputs(job: Job) -> Attributes:
    program, disk = job.derive(executable), job.context.disk
    stdin = job.unquoted("input") or _NOWHERE
    listed = _transfer_list(job, "transfer_input_files")
    wanted = [("input", stdin)] if stdin != _NOWHERE else []
    wanted += [("transfer_input_files", name) for name in listed]
    wanted += [("transfer_plugins", name) for name in job.derive(own_plugins).values()]
    if (image := job.derive(sent_image)) and image not in listed:
        wanted.append(("container_image", image))
        listed.append(image)

    kilobytes = program.kilobytes if program.transferred else 0
    sandbox = _Sandbox(disk)
    transfers = job.derive(transfer_mode) != "NO"
    if transfers and program.transferred:
        sandbox.add(program.path, program.path, keep_path=False)
    for key, name in wanted:
        path, keep_path = absolute(job.derive(working_folder), name), job.derive(_keeps_paths)
        is_listed = key == "transfer_input_files"
        try:
            if not is_url(name):
                kilobytes += _input_kilobytes(disk, name, path, may_be_folder=is_listed)
            if key == "transfer_plugins":
                disk.check_program(path, in_place=False)
            if transfers:
                sandbox.add(name, path, keep_path=keep_path and is_listed)
        except KunturError as error:
            if is_listed and _may_be_secret(name, job.text(key)):
                cause = "what follows a comma in a URL is taken for a file, which cannot be read"
                raise job.refusal(key, cause, "write that comma as %2C") from None
            raise job.blame(key, error) from None

    attributes = {
        "In": literal(stdin),
        "DiskUsage": size(job, "disk_usage", KILOBYTE) or str(max(1, kilobytes)),
        "ImageSize": size(job, "image_size", KILOBYTE) or str(program.kilobytes),
        "TransferInputSizeMB": str(-(-kilobytes // 1024)),
    }
    if listed:
        attributes["TransferInput"] = literal(",".join(listed))
    return attributes


def _may_be_secret(name: str, written: str) -> bool:
    """Whether only commas part a listed name from a URL's query."""
    runs = (run.strip('",').partition(f",{name}") for run in written.split())
    return not is_url(name) and any(
        found and any(is_url(each) and has_secret(each) for each in before.split(","))
        for before, found, _ in runs
    )


def _input_kilobytes(disk: Disk, name: str, path: str, *, may_be_folder: bool) -> int:
    try:
        found = disk.input(path)
    except KunturError as error:
        if may_be_folder and " " in name and not os.path.lexists(path):
            error.remedy = "correct its name, and separate names with commas"
        raise
    if found.children is None and name.endswith("/"):
        raise KunturError(f"{path} is not a folder", remedy="remove the / from its name")
    if found.children is not None and not may_be_folder:
        raise KunturError(f"{path} is a folder", remedy="name a file inside it")
    return found.kilobytes


def outputs(job: Job) -> Attributes:
    attributes = {}
    moves: dict[str, str] = {}
    if text := job.unquoted("transfer_output_remaps"):
        moves = job.read("transfer_output_remaps", lambda _: remaps(text))
        attributes["TransferOutputRemaps"] = literal(text)
        if job.derive(transfer_mode) == "NO":
            job.warn("transfer_output_remaps", "it has no effect with should_transfer_files = NO")
    for target in moves.values():
        _check_return(job, "transfer_output_remaps", target)

    listed = _sandbox_names(job, "transfer_output_files")
    # An empty list, written "", means that nothing returns. No list means that all new files do.
    if job.text("transfer_output_files"):
        attributes["TransferOutput"] = literal(",".join(listed))
    for name in () if job.text("output_destination") else listed:
        target = name if job.derive(_keeps_paths) else name.rpartition("/")[2]
        if target and name not in moves and target not in moves:
            _check_return(job, "transfer_output_files", target)
    return attributes


def checkpoints(job: Job) -> Attributes:
    attributes = {}
    code = job.integer("checkpoint_exit_code", 0, 255)
    if code is not None:
        attributes = {"SuccessCheckpointExitCode": str(code), "WantFTOnCheckpoint": "true"}
    if job.text("transfer_checkpoint_files"):
        if code is None and job.unquoted("when_to_transfer_output").upper() != "ON_EXIT_OR_EVICT":
            raise job.refusal(
                "transfer_checkpoint_files",
                "nothing makes this job take a checkpoint",
                "add checkpoint_exit_code, or when_to_transfer_output = ON_EXIT_OR_EVICT",
            )
        listed = _sandbox_names(job, "transfer_checkpoint_files")
        attributes["TransferCheckpoint"] = literal(",".join(listed))
    return attributes


def _sandbox_names(job: Job, key: str) -> list[str]:
    names = _transfer_list(job, key)
    for name in names:
        if name.startswith("/") or ".." in name.split("/") or is_url(name):
            remedy = "name it as the job does there"
            if key == "transfer_output_files":
                remedy += ", and move it with transfer_output_remaps"
            raise job.refusal(
                key, f"{excerpt(public(name))} is not inside the job's sandbox", remedy
            )
    return names


def _check_return(job: Job, key: str, target: str) -> None:
    path = public(target) if is_url(target) else _writable(job, key, target, may_be_folder=True)
    # A name with no suffix may well be a folder, into which each job puts files of its own.
    if "." in (file_name(path) if is_url(path) else path.rpartition("/")[2]):
        _claim(job, key, target if is_url(target) else path)
