"""What every part knows about a job: its id, states, words, files and events."""
