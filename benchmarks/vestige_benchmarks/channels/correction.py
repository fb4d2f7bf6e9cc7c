"""Asks as multiple choice again, without a first answer that was wrong."""

from vestige_benchmarks.channels._multiple_choice import MultipleChoice


class Correction(MultipleChoice):
    order = 70
    condition = "s2"
    guesses = 2
