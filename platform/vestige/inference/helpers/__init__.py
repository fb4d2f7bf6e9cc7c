"""Models that help to score or prepare an item: embedders and NLI classifiers."""
