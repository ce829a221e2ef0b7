"""The tasks on offer: how each is described to a client, and the files that it may fetch."""

import hashlib
import hmac
import json
from importlib.resources import files

from cryptography.hazmat.primitives.asymmetric.padding import PKCS1v15
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.hashes import SHA256

from kuntur._boinc.project import signing
from kuntur._boinc.project.work import Application, Download, Output, Task
from kuntur._mw.command import STDERR, STDOUT, Command, Input
from kuntur._mw.volunteers import wrapper
from kuntur._mw.volunteers.records import Copy
from kuntur._mw.volunteers.settings import Settings

_DAY = 86400
_SIGNATURE_BYTES = 257  # its digits, and the end of their line
_SLOT_BYTES = 16 << 20


def parts(command: Command) -> list[str]:
    """The outputs, in the order in which they are uploaded. The first may not be wanted."""
    return [STDERR, *sorted(command.outputs.keys() - {STDERR})]


def wrapper_for(key: RSAPrivateKey) -> bytes:
    source = files(__package__).joinpath("wrapper.py").read_bytes()
    modulus = b"MODULUS = %#x" % key.public_key().public_numbers().n
    return b"#!/usr/bin/python3 -IS\n" + source.replace(b"MODULUS = 0", modulus, 1)


def _unsigned_manifest(command: Command) -> bytes:
    """It has the digest of every input, so its signature covers the user's program too."""
    inputs = {
        name: [file.digest, file.size, file.is_executable or name == command.program]
        for name, file in command.inputs.items()
    }
    task = {
        "program": command.program,
        "arguments": command.arguments,
        "environment": dict(command.environment),
        "inputs": inputs,
        "stdin": command.stdin,
        "outputs": [None if name == STDOUT else name for name in parts(command)[1:]],
    }
    return json.dumps(task, sort_keys=True).encode()


class Catalog:
    """Each path that it gives out ends in a seal, which a restarted master can still check."""

    def __init__(self, settings: Settings, key: RSAPrivateKey) -> None:
        self.commands: dict[str, Command] = {}
        self._settings, self._key = settings, key
        self._secret = hashlib.sha256(b"seals %d" % key.private_numbers().d).digest()
        # By digest: the tasks that have that input, and where each has it.
        self._inputs: dict[str, dict[str, Input]] = {}
        self.public_key, self.wrapper = signing.public_text(key), wrapper_for(key)
        # A client keeps an application by its name, so another wrapper needs another name.
        name = f"kuntur_{hashlib.sha256(self.wrapper).hexdigest()[:12]}"
        url, checksum = self._url("wrapper", name), signing.checksum(self.wrapper)
        program = Download(name, url, len(self.wrapper), checksum)
        self._application = Application(name, 1, program, signing.signature(self.wrapper, key))

    def add(self, command: Command) -> None:
        self.commands[command.key] = command
        for file in command.inputs.values():
            self._inputs.setdefault(file.digest, {})[command.key] = file

    def remove(self, command: Command) -> None:
        if self.commands.pop(command.key, None):
            for digest in {file.digest for file in command.inputs.values()}:
                del self._inputs[digest][command.key]
                if not self._inputs[digest]:
                    del self._inputs[digest]

    def input(self, digest: str) -> Input | None:
        return next(iter(self._inputs.get(digest, {}).values()), None)

    def readers(self, file: Input) -> list[Command]:
        users = self._inputs.get(file.digest, {})
        return [self.commands[key] for key, theirs in users.items() if theirs.path == file.path]

    def is_sealed(self, path: str) -> bool:
        rest, _, seal = path.rpartition("/")
        return hmac.compare_digest(seal.encode(errors="replace"), self._seal(rest).encode())

    def manifest(self, command: Command) -> bytes:
        content = _unsigned_manifest(command)
        return self._key.sign(content, PKCS1v15(), SHA256()).hex().encode() + b"\n" + content

    def describe(self, copy: Copy, estimated_seconds: float) -> Task:
        """All outputs go back as one file, since each transfer costs a client about 2 s."""
        command, most = self.commands[copy.task], self._settings.max_output_bytes
        inputs = {
            file.digest: Download(file.digest, self._url("input", file.digest), file.size, None)
            for file in command.inputs.values()
            if file.size
        }
        url, size = (
            self._url("task", copy.task),
            _SIGNATURE_BYTES + len(_unsigned_manifest(command)),
        )
        inputs[wrapper.MANIFEST] = Download(f"{copy.name}.task", url, size, None)
        count = len(parts(command))
        size = most + count * wrapper.SIZE_BYTES
        output = Output(f"{copy.name}.out", self._url("upload", copy.name, count, size), size)
        input_bytes = sum(file.size for file in command.inputs.values())
        return Task(
            copy.name,
            self._application,
            command_line=str(most),
            inputs=inputs,
            outputs={wrapper.OUTPUTS: output},
            deadline=copy.deadline,
            estimated_seconds=estimated_seconds,
            max_seconds=10 * max(_DAY, self._settings.deadline_seconds),
            memory_bytes=command.memory_bytes,
            disk_bytes=command.disk_bytes + 2 * (input_bytes + size) + _SLOT_BYTES,
        )

    def _url(self, *words: object) -> str:
        path = "/".join(map(str, words))
        return f"{self._settings.url}{path}/{self._seal(path)}"

    def _seal(self, path: str) -> str:
        return hmac.new(self._secret, path.encode(errors="replace"), "sha256").hexdigest()[:32]
