"""OpenUnlearning's evaluation logs."""
