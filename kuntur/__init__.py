"""Kuntur, a high-throughput computing pool. The public names are listed in docs/python.md."""

from kuntur._version import VERSION as __version__

__all__ = ["__version__"]
