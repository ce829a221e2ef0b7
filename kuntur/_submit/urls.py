"""The URLs in a submit file, and what they ask of a machine."""

import re
from collections.abc import Iterable

from kuntur._errors import KunturError
from kuntur._job import urls
from kuntur._job.states import Universe
from kuntur._job.words import remaps, transfer_plugins, written_files
from kuntur._submit.containers import sent_image
from kuntur._submit.job import Attributes, Job
from kuntur._submit.program import transfer_mode, universe
from kuntur._text import excerpt
from kuntur.classad._values import literal

_INPUT_KEYS = ("executable", "input", "transfer_input_files", "container_image")
# Every user may read what these become.
_PUBLIC_KEYS = ("executable", "input", "output", "error")
KEYS = (*_INPUT_KEYS, "output", "error", "transfer_output_remaps", "output_destination")
_COUNTER = re.compile(r"\$\((?:cluster|clusterid|process|procid|jobid)\)", re.IGNORECASE)
_LONGEST_URL = 16 << 10


def attributes(job: Job) -> Attributes:
    found = {}
    if destination := job.unquoted("output_destination"):
        if not urls.is_url(destination):
            cause = f"{excerpt(destination)} is not a URL"
            remedy = "write one, such as file:///data/results, or set initialdir"
            raise job.refusal("output_destination", cause, remedy)
        found["OutputDestination"] = literal(destination)
    if job.derive(own_plugins):
        found["TransferPlugins"] = literal(job.unquoted("transfer_plugins"))
    if wanted := job.derive(_wanted):
        found[urls.WANTED] = literal(",".join(wanted))
    return found


def clauses(job: Job) -> list[str]:
    """For Requirements. A startd that knows no URLs passes none of them."""
    found = ["TARGET.HasJobTransferPlugins"] if job.derive(own_plugins) else []
    wanted = job.derive(_wanted)
    return found + [f"stringListIMember({literal(each)},TARGET.{urls.SERVED})" for each in wanted]


def own_plugins(job: Job) -> dict[str, str]:
    return job.read(
        "transfer_plugins", lambda _: transfer_plugins(job.unquoted("transfer_plugins"))
    )


def _wanted(job: Job) -> list[str]:
    schemes = set()
    for key in job.derive(_keys_to_read):
        for url in _urls_in(job, key):
            try:
                _check(job, key, url)
            except KunturError as error:
                raise job.blame(key, error) from None
            schemes.add(urls.parts_of(url).scheme)
    return sorted(schemes - job.derive(own_plugins).keys())


def _keys_to_read(job: Job) -> list[str]:
    """Only those that may hold a URL. Reading one that varies makes Requirements be worked out for
    each job, which would slow a large submit several times over."""
    macros, items = job.queue.macros, job.queue.items
    has_any = any("://" in raw or "ENV(" in raw.upper() for _, raw, _ in macros)
    if not has_any and not any("://" in field for item in items for field in item.fields):
        return []

    def is_plain(key: str) -> bool:
        macro = macros.get(job.source(key)[0])
        return bool(macro and "://" not in macro.raw and "$" not in _COUNTER.sub("", macro.raw))

    return [key for key in KEYS if not is_plain(key)]


def _urls_in(job: Job, key: str) -> Iterable[str]:
    names: Iterable[str] = [job.unquoted(key)]
    if key == "transfer_input_files":
        names = written_files(job.text(key))
    elif key == "container_image":
        names = [job.derive(sent_image)]
    elif key == "transfer_output_remaps":
        names = job.read(key, lambda _: remaps(job.unquoted(key))).values()
    return filter(urls.is_url, names)


def _check(job: Job, key: str, url: str) -> None:
    parts = urls.parts_of(url)
    if any(mark in parts.login for mark in "/?#"):
        raise KunturError(
            "a URL's password has a /, ? or # in it", remedy="write those as %2F, %3F and %23"
        )
    shown = excerpt(urls.public(url))
    if job.derive(universe) is Universe.LOCAL:
        cause = f"{shown} is a URL, and the local universe transfers nothing"
        raise KunturError(cause, remedy="use the vanilla universe")
    if job.derive(transfer_mode) == "NO":
        cause = f"{shown} is a URL, and nothing is transferred with should_transfer_files = NO"
        raise KunturError(cause, remedy="write should_transfer_files = YES")
    if len(url) > _LONGEST_URL:
        raise KunturError(f"{shown} has over {_LONGEST_URL:,} characters", remedy="shorten it")
    if " " in url or not url.isprintable():
        raise KunturError(
            f"{shown} has a space or a control character in it",
            remedy="write a space as %20, and separate names with commas",
        )
    if parts.scheme == "file" and (parts.host not in ("", "localhost") or not parts.path):
        raise KunturError(f"{shown} has no absolute path", remedy="write it as file:///data/x")
    if parts.scheme in ("http", "https") and not _has_server(url):
        raise KunturError(f"{shown} has a malformed host or port", remedy="correct it")
    if key in _PUBLIC_KEYS:
        _check_public(job, key, url)
    if (key in _INPUT_KEYS or key in _PUBLIC_KEYS) and not urls.file_name(url):
        raise KunturError(f"{shown} does not end in a file's name", remedy="name one file")


def _has_server(url: str) -> bool:
    from urllib.parse import urlsplit

    try:
        split = urlsplit(url)
        return bool(split.hostname) and split.port != 0
    except ValueError:
        return False


def _check_public(job: Job, key: str, url: str) -> None:
    if urls.has_secret(url):
        private = "transfer_input_files" if key in _INPUT_KEYS else "transfer_output_remaps"
        raise KunturError(
            "other users could read this URL's password or query",
            remedy=f"put it in {private}, where they cannot",
        )
    if key == "executable" and not job.boolean("transfer_executable", True):
        raise KunturError("a URL must be transferred", remedy="remove transfer_executable")
    if key not in _INPUT_KEYS and job.boolean(f"stream_{key}", False):
        raise KunturError("nothing is streamed to a URL", remedy=f"remove stream_{key}")
    if key not in _INPUT_KEYS and url == job.unquoted("output_destination").rstrip("/"):
        raise KunturError("this URL is output_destination, a folder", remedy="add a file's name")
