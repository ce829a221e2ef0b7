"""Configuration: HTCondor's language, our knobs, and their validation."""

from pathlib import Path

# The ready-made configurations and units: `config/` in the source.
PRESETS = Path(__file__).parents[1] / "presets"
