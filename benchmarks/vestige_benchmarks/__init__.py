"""Benchmarks, one module each. A benchmark is known by its module's name."""
