"""Tables of rows, and their splits."""
