"""The image that a job runs in, as its ad and its submit file name it."""

import re
from enum import StrEnum
from typing import NamedTuple

from kuntur._errors import KunturError
from kuntur._text import excerpt
from kuntur.classad._ad import Ad

_DOCKER = "docker://"
_APPTAINERS_REGISTRIES = ("oras://", "library://")
# Looser than a registry's own rule. What matters is that it is one word, and no option.
_REFERENCE = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.:/+-]{0,1000}(@sha[0-9]+:[0-9a-f]{32,128})?")
NETWORKS = ("bridge", "host", "none")


class Kind(StrEnum):
    """Each is what a machine advertises if it can run such an image."""

    DOCKER_ONLY = "HasDocker"
    DOCKER_URL = "HasDockerURL"
    APPTAINER_URL = "HasSingularity"
    SIF = "HasSIF"
    FOLDER = "HasSandboxImage"


class Runtime(NamedTuple):
    name: str
    # As in HTCondor's attributes and knobs.
    prefix: str
    kinds: tuple[Kind, ...]

    @property
    def version_attribute(self) -> str:
        return f"{self.prefix}Version"

    @property
    def fault_attribute(self) -> str:
        return f"{self.prefix}OfflineReason"


DOCKER = Runtime("Docker", "Docker", (Kind.DOCKER_ONLY, Kind.DOCKER_URL))
APPTAINER = Runtime(
    "Apptainer", "Singularity", (Kind.APPTAINER_URL, Kind.DOCKER_URL, Kind.SIF, Kind.FOLDER)
)
RUNTIMES = DOCKER, APPTAINER
# The fault of a runtime that a startd has only just found.
UNTRIED = "its first trial is not over"


class Image(NamedTuple):
    kind: Kind
    # A path, which is relative if the image is in the sandbox, or else a URL.
    name: str

    @property
    def reference(self) -> str:
        return self.name.partition("://")[2]


def image_of(job: Ad) -> Image | None:
    """An ad can be written by hand, so the machine checks the name again."""
    if "DockerImage" in job:
        return docker_image(job.string("DockerImage"))
    return container_image(job.string("ContainerImage")) if "ContainerImage" in job else None


def docker_image(text: str) -> Image:
    return _in_registry(Kind.DOCKER_ONLY, _DOCKER + text.removeprefix(_DOCKER))


def container_image(text: str) -> Image:
    if text.startswith(_DOCKER):
        return _in_registry(Kind.DOCKER_URL, text)
    if text.startswith(_APPTAINERS_REGISTRIES):
        return _in_registry(Kind.APPTAINER_URL, text)
    if not text or "\0" in text:
        raise KunturError("the job names no image", remedy="write container_image = FILE.sif")
    is_sif = "://" in text or text.lower().endswith((".sif", ".simg", ".img"))
    return Image(Kind.SIF if is_sif else Kind.FOLDER, text)


def _in_registry(kind: Kind, url: str) -> Image:
    image = Image(kind, url)
    if not _REFERENCE.fullmatch(image.reference):
        # What comes before an @ may be a password.
        shown = excerpt(re.sub(r".*@", "...@", image.reference, flags=re.DOTALL))
        raise KunturError(
            f"{shown} is not the name of an image",
            remedy="write one such as debian:12, or registry.example.org/team/tool:1.2",
        )
    return image
