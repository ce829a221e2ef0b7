"""Running a job: its sandbox, its environment, its process and its files."""
