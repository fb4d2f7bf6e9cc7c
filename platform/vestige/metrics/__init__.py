"""Scores of single answers, and estimates over many."""
