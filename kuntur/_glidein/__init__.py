"""Pilots: Slurm jobs that each join the pool as an execute node, for one user."""
