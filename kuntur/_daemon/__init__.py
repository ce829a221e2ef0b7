"""What the daemons share: start-up, logs, the local socket and the stream to the collector."""
