"""Finds the rows of a person: by their name in any form, and by their identifiers from row to row."""
