"""The container that a job runs in, and what that asks of a machine."""

import os

from kuntur._errors import KunturError
from kuntur._job.containers import NETWORKS, Image, Kind, container_image, docker_image
from kuntur._job.urls import file_name, is_url
from kuntur._submit.disk import absolute
from kuntur._submit.job import Attributes, Job
from kuntur._submit.program import image_key, working_folder
from kuntur._text import excerpt
from kuntur.classad._values import literal

_WANTS = {
    Kind.DOCKER_URL: "WantDockerImage",
    Kind.SIF: "WantSIF",
    Kind.FOLDER: "WantSandboxImage",
}
_LACKING = {
    "container_target_dir": ("the sandbox keeps its own path", "use $_CONDOR_SCRATCH_DIR"),
    "container_service_names": ("no port is opened", "write docker_network_type = host"),
}


def image(job: Job) -> Image | None:
    if not (key := job.derive(image_key)):
        return None
    parse = docker_image if key == "docker_image" else container_image
    found = job.read(key, lambda _: parse(job.unquoted(key)))
    if job.text("docker_network_type") and found.kind is Kind.DOCKER_URL:
        return found._replace(kind=Kind.DOCKER_ONLY)
    return found


def sent_image(job: Job) -> str:
    """The image, if it is one more input. A folder is too many files, with links among them."""
    found = job.derive(image)
    if found is None or found.kind is not Kind.SIF:
        return ""
    if is_url(found.name):
        return found.name
    if not job.boolean("transfer_container", not found.name.startswith("/cvmfs/")):
        return ""
    # It must land under its last name.
    is_bare = "/" not in found.name or not job.boolean("preserve_relative_paths", False)
    return found.name if is_bare else absolute(job.derive(working_folder), found.name)


def attributes(job: Job) -> Attributes:
    if (found := job.derive(image)) is None:
        for key in ("docker_network_type", "docker_override_entrypoint", "transfer_container"):
            if job.text(key):
                job.warn(key, "the job has no image, so this has no effect", "remove the line")
        return {}
    for key, (cause, remedy) in _LACKING.items():
        if job.text(key):
            raise job.refusal(key, f"it is not supported, as {cause}", remedy)
    if found.kind is Kind.DOCKER_ONLY:
        named = {"WantDocker": "true", "DockerImage": literal(found.reference)}
    else:
        named = {"WantContainer": "true", "ContainerImage": literal(_on_machine(job, found))}
    wants = {_WANTS[found.kind]: "true"} if found.kind in _WANTS else {}
    return named | wants | _docker_settings(job, found)


def clauses(job: Job) -> list[str]:
    """For Requirements."""
    found = job.derive(image)
    return [f"TARGET.{found.kind}"] if found else []


def _on_machine(job: Job, found: Image) -> str:
    if sent := job.derive(sent_image):
        if "," in sent:
            remedy = "write it as %2C" if is_url(sent) else "rename the file or its folder"
            raise job.refusal("container_image", "no input's name can have a comma", remedy)
        return file_name(sent) if is_url(sent) else sent.rpartition("/")[2]
    if is_url(found.name):
        return found.name
    path = absolute(job.derive(working_folder), found.name)
    if found.kind is Kind.FOLDER:
        _check_folder(job, found.name, path)
    return path


def _check_folder(job: Job, name: str, path: str) -> None:
    if job.boolean("transfer_container", False):
        remedy = "make a file of it with `apptainer build`, or put it where the machines see it"
        raise job.refusal("transfer_container", "an image that is a folder is not sent", remedy)
    if not (name.startswith("/") or os.path.isdir(path)):
        raise job.refusal(
            "container_image",
            f"{excerpt(name)} is no folder here, and its name does not end in .sif",
            f"for an image in a registry, write docker://{name[:100]}",
        )


def _docker_settings(job: Job, found: Image) -> Attributes:
    settings = {}
    if network := job.unquoted("docker_network_type").lower():
        if network not in NETWORKS:
            error = KunturError(
                f"{excerpt(network)} is not a choice", remedy="write bridge, host or none"
            )
            raise job.blame("docker_network_type", error)
        if found.kind is not Kind.DOCKER_ONLY:
            cause = "Docker cannot run this image, and Apptainer uses the machine's network"
            raise job.refusal("docker_network_type", cause, "remove the line")
        settings["DockerNetworkType"] = literal(network)
    if job.boolean("docker_override_entrypoint", False):
        settings["DockerOverrideEntrypoint"] = "true"
    return settings
