"""What a job asks of a machine: its requests, and the Requirements that enforce them."""

import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from kuntur import _machine
from kuntur._errors import KunturError, Place
from kuntur._job import submit_lines
from kuntur._job.states import Universe
from kuntur._submit import containers, keys, ladder, urls
from kuntur._submit.custom import custom_attribute, custom_keys
from kuntur._submit.job import Attributes, Job
from kuntur._submit.program import is_interactive, transfer_mode, universe
from kuntur._submit.sizes import (
    KILOBYTE,
    MEGABYTE,
    PLAUSIBLE_MEGABYTES,
    amount,
    lacks_its_unit,
    size,
)
from kuntur._text import excerpt, nearest
from kuntur.classad._ad import Ad
from kuntur.classad._expr import expression
from kuntur.classad._values import is_name, literal, plain_value


class _Resource(NamedTuple):
    name: str
    unit: int | None = None
    unit_name: str = ""
    plausible: int = 0


_STANDARD = (
    _Resource("Disk", KILOBYTE, "KB", 1024),
    _Resource("Memory", MEGABYTE, "MB", PLAUSIBLE_MEGABYTES),
    _Resource("Cpus"),
)
_OPSYS_NAMES = {f"opsys{end}" for end in ("", "andver", "longname", "shortname", "name", "legacy")}
_SAME_FILES = "(TARGET.FileSystemDomain == MY.FileSystemDomain)"
_CAN_TRANSFER = "(TARGET.HasFileTransfer)"
_GPU_BOUNDS = (
    ("GPUsMinCapability", "Capability", ">="),
    ("GPUsMaxCapability", "Capability", "<="),
    ("GPUsMinMemory", "GlobalMemoryMb", ">="),
    ("GPUsMinRuntime", "MaxSupportedVersion", ">="),
)


def requests(job: Job) -> Attributes:
    attributes = job.derive(_default_requests) | job.derive(_gpus) | job.derive(_custom_requests)
    for resource in _STANDARD:
        key = f"request_{resource.name.lower()}"
        if not (written := job.text(key)):
            continue
        text = job.read(key, partial(amount, unit=resource.unit))
        if lacks_its_unit(written, resource.plausible):
            job.warn(
                key,
                f"{written} with no unit means {written} {resource.unit_name}",
                f"write the unit, as in {written}GB",
            )
        attributes[f"Request{resource.name}"] = text
    return {name: text for name, text in attributes.items() if text != "undefined"}


def retries(job: Job) -> Attributes:
    if not any(map(job.text, submit_lines.LADDER_KEYS)):
        return {}
    return ladder.attributes(
        job, job.derive(requests) | job.derive(_requests_written_as_attributes)
    )


def _default_requests(job: Job) -> Attributes:
    attributes = {}
    for resource in _STANDARD:
        knob = f"JOB_DEFAULT_REQUEST{resource.name.upper()}"
        if text := (job.context.config.value(knob) or "").strip():
            try:
                attributes[f"Request{resource.name}"] = amount(text, resource.unit)
            except KunturError as error:
                error.place = job.context.config.place(knob) or Place(knob)
                raise
    return attributes


def _custom_requests(job: Job) -> Attributes:
    attributes: Attributes = {}
    for key, (name, _) in job.written.items():
        if not (resource := keys.custom_resource(name)) or not job.text(key):
            continue
        if not is_name(resource):
            raise job.refusal(key, f"{resource} cannot name a resource", "choose another name")
        near = nearest(resource, ["memory", "disk"])
        hint = f"did you mean request_{near}?"
        try:
            attributes |= job.expressions({key: f"Request{resource}"})
        except KunturError as error:
            # A size is right for the key that was meant, and only the name is wrong.
            error.remedy = hint if near else error.remedy
            raise
        if near:
            job.warn(key, f"it asks for a custom resource named {resource}", hint)
    return attributes


def _gpus(job: Job) -> Attributes:
    attributes = {}
    if job.text("cuda_version"):
        attributes["CUDAVersion"] = job.read("cuda_version", lambda text: _version(text, 1))
    if not job.text("request_gpus"):
        for key in keys.SUPPORTED:
            if "gpus" in key and job.text(key):
                job.warn(key, "it has no effect without request_gpus", "add request_gpus = 1")
        return attributes
    attributes["RequestGPUs"] = job.read("request_gpus", lambda text: amount(text, None))
    attributes |= job.expressions(
        {
            "gpus_minimum_capability": "GPUsMinCapability",
            "gpus_maximum_capability": "GPUsMaxCapability",
        }
    )
    if memory := size(job, "gpus_minimum_memory", MEGABYTE):
        attributes["GPUsMinMemory"] = memory
    if job.text("gpus_minimum_runtime"):
        attributes["GPUsMinRuntime"] = job.read(
            "gpus_minimum_runtime", lambda text: _version(text, 10)
        )
    own = job.expression("require_gpus")
    tested = _machine_names(own)
    clauses = [
        f"{measure} {comparison} {bound}"
        for bound, measure, comparison in _GPU_BOUNDS
        if bound in attributes and measure.lower() not in tested
    ]
    if own:
        clauses.insert(0, f"({own})" if clauses else own)
    if clauses:
        attributes["RequireGPUs"] = job.extended("require_gpus", " && ".join(clauses))
    return attributes


def _version(text: str, minor_weight: int) -> str:
    """CUDA's way to write a version as one number."""
    match = re.fullmatch(r"([0-9]{1,6})(?:\.([0-9]{1,2}))?", text)
    if not match:
        raise KunturError(f"{excerpt(text)} is not a version", remedy="write one such as 12.1")
    major, minor = int(match[1]), int(match[2] or 0)
    return str(major if major > 1000 else major * 1000 + minor * minor_weight)


def matching(job: Job) -> Attributes:
    own = job.expression("requirements")
    tested = _machine_names(own)
    if "requirements" in tested:
        raise job.refusal(
            "requirements",
            "it refers to itself",
            "to add to an earlier value, write $(requirements)",
        )
    clauses = [f"({own})"] if own else []
    if "arch" not in tested:
        clauses.append(f"(TARGET.Arch == {literal(_machine.arch())})")
    if not tested & _OPSYS_NAMES:
        clauses.append(f"(TARGET.OpSys == {literal(_machine.opsys())})")
    wanted = job.derive(requests) | job.derive(_requests_written_as_attributes)
    clauses += _resource_clauses(wanted, tested)
    if job.derive(universe) is Universe.VANILLA:
        clauses += _file_clauses(job.derive(transfer_mode), tested) + urls.clauses(job)
        clauses += containers.clauses(job) + ["TARGET.HasSshToJob"] * job.derive(is_interactive)
        if job.text("checkpoint_exit_code") and "hasselfcheckpointtransfers" not in tested:
            clauses.append("TARGET.HasSelfCheckpointTransfers")
    if "CUDAVersion" in wanted and "cudamaxsupportedversion" not in tested:
        clauses.append("CUDAVersion <= TARGET.CUDAMaxSupportedVersion")
    return {"Requirements": job.extended("requirements", " && ".join(clauses) or "true")}


def preferences(job: Job) -> Attributes:
    return {
        "Rank": job.expression("rank") or "0.0",
        "FileSystemDomain": literal(job.context.config.value("FILESYSTEM_DOMAIN") or ""),
    }


def lines(job: Job) -> Attributes:
    asked = job.derive(requests) | job.derive(retries) | job.derive(matching)
    asked |= job.derive(_requests_written_as_attributes)
    return {submit_lines.ATTRIBUTE: literal(submit_lines.recorded(job.derive(_lines), Ad(asked)))}


def _lines(job: Job) -> list[submit_lines.Line]:
    """A later one overrides an earlier one for the same attribute."""
    named = ["requirements", "request_cpus", "request_memory", "request_disk", "request_gpus"]
    named += ["require_gpus", "cuda_version", *submit_lines.IRREGULAR_KEYS]
    found = {"requirements": ""} | {key: str(job.source(key)[1]) for key in named if job.text(key)}
    for key, (name, _) in job.written.items():
        if (resource := keys.custom_resource(name)) and job.text(key):
            found[f"request_{resource}"] = str(job.source(key)[1])
    for name in job.derive(_requests_written_as_attributes):
        found[f"+{name}"] = str(job.source(f"my.{name.lower()}")[1])
    return [submit_lines.Line(key, place) for key, place in found.items()]


def _requests_written_as_attributes(job: Job) -> Attributes:
    return {
        name: custom_attribute(job, key)
        for key, name in job.derive(custom_keys).items()
        if name.lower().startswith(("request", "require"))
    }


def _machine_names(text: str | None) -> set[str]:
    references = expression(text).references if text else frozenset()
    return {name for scope, name in references if scope != "my"}


def _resource_clauses(wanted: Attributes, tested: set[str]) -> Iterator[str]:
    found = {name.lower(): (name, text) for name, text in wanted.items()}
    for key, (name, text) in found.items():
        resource = name[len("Request") :]
        if not key.startswith("request") or len(resource) < 2 or resource.startswith("_"):
            continue
        if not is_name(resource):  # No slot can have it, so +Request2D is just an attribute.
            continue
        value, kind = plain_value(text), resource.lower()
        # Every slot has one core, and a test of memory or disk does not replace the request's.
        if kind in tested and kind not in ("memory", "disk"):
            continue
        if isinstance(value, int | float) and value <= (1 if kind == "cpus" else 0):
            continue
        if isinstance(value, str):
            yield f"regexp({name},TARGET.{resource})"
        elif f"require{kind}" in found:
            yield f"(countMatches(MY.Require{resource},TARGET.Available{resource}) >= {name})"
        else:
            yield f"(TARGET.{resource} >= {name})"


def _file_clauses(mode: str, tested: set[str]) -> list[str]:
    knows_domain = "filesystemdomain" in tested
    if mode == "NO":
        return [] if knows_domain else [_SAME_FILES]
    if "hasfiletransfer" in tested:
        return []
    if mode == "YES" or knows_domain:
        return [_CAN_TRANSFER]
    return [f"({_SAME_FILES} || {_CAN_TRANSFER})"]
