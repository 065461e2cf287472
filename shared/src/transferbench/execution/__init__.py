"""Groups runs into jobs, and carries those out on this machine or on Slurm."""
