"""The commands that stop, start and empty daemons."""
