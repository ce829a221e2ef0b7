"""The commands that start, select, check and stop a pool."""
