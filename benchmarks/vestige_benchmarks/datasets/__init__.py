"""Data sets, one module each. A data set is known by its module's name."""
