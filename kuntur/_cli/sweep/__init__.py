"""The commands for a sweep that has been submitted."""
