"""The collector holds the ads of the pool until they expire, and carries its mail."""
