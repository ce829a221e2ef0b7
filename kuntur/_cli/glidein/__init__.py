"""The command that borrows nodes from a batch system."""
