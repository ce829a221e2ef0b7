"""The launcher: one small process that starts and reaps all of a daemon's jobs.

It has one thread and never imports gRPC, whose threads make starting processes unsafe. It kills
a job whose lease has run out or that takes too much, and all of its jobs when its daemon is gone.
"""
