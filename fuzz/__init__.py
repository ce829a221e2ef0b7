"""Fuzzing targets for the parsers. README.md says how to run them."""
