"""Lending what no job has claimed to a BOINC client."""
