"""The commands that change queued jobs."""
