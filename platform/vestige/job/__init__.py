"""The job file: its text, its keys and their validation."""
