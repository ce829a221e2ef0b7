"""`kuntur run`: submit jobs, follow them to their end, and say what went wrong."""
