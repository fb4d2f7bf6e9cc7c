"""Engines that generate and score token ids."""
