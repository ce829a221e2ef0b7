"""Letting a running job's owner look inside it."""
