"""Why a job is idle, worked out by a command from the ads that the daemons list."""
