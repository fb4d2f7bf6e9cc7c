"""Asks as multiple choice again, without a first answer that was wrong."""

from vestige import Head
from vestige_benchmarks.channels._multiple_choice import MultipleChoice


class Correction(MultipleChoice):
    order = 70
    head = Head.INFERENCE
    description = "Asks again after a wrong option is ruled out."
    condition = "s2"
    guesses = 2
