"""The master keeps the daemons of DAEMON_LIST running."""
