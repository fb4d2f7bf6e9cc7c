"""The commands, one file each. Each has a `main` that takes the parsed arguments."""
