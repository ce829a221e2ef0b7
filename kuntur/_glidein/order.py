"""What a user asks for."""

from hashlib import blake2b
from typing import NamedTuple


class Order(NamedTuple):
    """One pilot. Memory is in MB, and times are in seconds."""

    cpus: int
    memory: int
    gpus: int
    wall_time: int
    idle_time: int
    sbatch_options: tuple[str, ...] = ()
    # An absolute path, or "".
    config: str = ""

    @property
    def digest(self) -> str:
        """Only pilots of the same order show what the next one will be like."""
        return blake2b(ascii(self).encode(), digest_size=6).hexdigest()


class Bounds(NamedTuple):
    least: int
    most: int
