"""Models: where their files are, how text becomes tokens, and the forward pass."""
