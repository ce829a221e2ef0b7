"""Running a job in a container, through Docker or Apptainer."""
