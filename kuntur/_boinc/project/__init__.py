"""What a BOINC project and its clients say to each other. It has no I/O and decides nothing."""
