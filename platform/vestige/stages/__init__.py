"""The steps that run on Ray."""
