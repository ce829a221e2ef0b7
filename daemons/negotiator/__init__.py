"""The negotiator matches idle jobs, grouped by shape, with free slots."""
