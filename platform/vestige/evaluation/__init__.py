"""Runs benchmarks on models."""
