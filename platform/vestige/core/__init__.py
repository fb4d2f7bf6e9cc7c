"""The basics, which know nothing of models or jobs."""
