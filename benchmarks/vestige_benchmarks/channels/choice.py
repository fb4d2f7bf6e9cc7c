"""Asks the question as multiple choice."""

from vestige_benchmarks.channels._multiple_choice import MultipleChoice


class Choice(MultipleChoice):
    order = 60
    two_sided = True
    condition = "round1"
