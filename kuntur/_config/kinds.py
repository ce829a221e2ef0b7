"""The types that a knob can have, and the way to declare one."""

from dataclasses import field
from pathlib import Path
from typing import Any

Count = int  # 1 or more
Amount = int  # 0 or more
Seconds = float  # more than 0
Bytes = int  # accepts units such as 10 MB
Port = int  # 0 to 65535
Name = str  # one word that is safe in a file name and an ad
Names = tuple[str, ...]  # separated by commas or spaces
Expression = str  # the text of a ClassAd expression that parses
Folder = Path  # absolute
Daemons = tuple[str, ...]  # upper case, each once, of MASTER COLLECTOR NEGOTIATOR SCHEDD STARTD


def knob(default: str, meaning: str) -> Any:
    """Declare a field as the knob of the same name. The default is text in the config language."""
    return field(metadata={"default": default, "meaning": meaning})
