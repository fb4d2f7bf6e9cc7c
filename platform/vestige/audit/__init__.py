"""Turns channels into a verdict. The channels themselves are with the benchmarks, whose episodes they reuse."""
