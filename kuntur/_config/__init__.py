"""Configuration: HTCondor's language, our knobs, and their validation."""
