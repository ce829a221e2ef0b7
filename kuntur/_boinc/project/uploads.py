"""A client's upload of one output file, and the answers to it."""

from dataclasses import dataclass

from kuntur._boinc.markup import Malformed, element, number, parse, serialize, text
from kuntur._boinc.project.signing import checksum

_ROOT = "data_server_request"


@dataclass(frozen=True)
class SizeQuery:
    """Comes before a file of 8 KiB or more, to ask how much of it has already arrived."""

    name: str


@dataclass(frozen=True)
class Upload:
    name: str
    content: bytes


def parse_upload(body: bytes) -> SizeQuery | Upload:
    """The header's elements are never closed: the file's bytes run to the end of the body."""
    header, has_data, content = body.partition(b"<data>\n")
    if not has_data:
        if not (name := text(parse(body, _ROOT), "get_file_size")):
            raise Malformed("has neither <data> nor <get_file_size>")
        return SizeQuery(name)
    request = parse(header + f"</file_upload></{_ROOT}>".encode(), _ROOT)
    promised = number(request, "file_upload/nbytes"), text(request, "file_upload/md5_cksum")
    if promised != (len(content), checksum(content)):
        raise Malformed("has data of another size or checksum than its header gives")
    return Upload(text(request, "file_upload/file_info/name"), content)


def send_it_all() -> bytes:
    """The answer to a SizeQuery. Only whole files are taken."""
    return serialize(element("data_server_reply", status=0, file_size=0))


def accepted() -> bytes:
    return serialize(element("data_server_reply", status=0))


def refused(reason: str) -> bytes:
    """The client does not try again, and reports the task as failed."""
    return serialize(element("data_server_reply", status=-1, message=reason))
