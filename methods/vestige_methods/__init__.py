"""Unlearning methods, one file each. A method is known by its file's name."""
