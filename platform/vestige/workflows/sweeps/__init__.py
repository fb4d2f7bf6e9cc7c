"""Many trials of one job: which to run, which is best, and what to keep."""
