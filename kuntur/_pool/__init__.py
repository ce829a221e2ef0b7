"""A pool on this machine: its folder, its keys, and starting and stopping it."""
