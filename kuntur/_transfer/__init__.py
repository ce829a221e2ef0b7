"""Moving a job's files: what goes where, and streaming them in constant memory."""
