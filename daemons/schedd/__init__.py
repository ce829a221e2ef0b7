"""The schedd keeps the queue and its history, and runs its jobs on the slots it is offered."""
