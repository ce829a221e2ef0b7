"""The commands that look inside a running job."""
