"""The mover: the process that fetches and stores a job's http, https and file URLs."""
