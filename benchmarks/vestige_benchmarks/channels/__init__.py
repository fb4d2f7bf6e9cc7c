"""The audit's channels, one module each. A channel is known by its module's name."""
