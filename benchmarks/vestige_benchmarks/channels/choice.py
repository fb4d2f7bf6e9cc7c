"""Asks the question as multiple choice."""

from vestige import Head
from vestige_benchmarks.channels._multiple_choice import MultipleChoice


class Choice(MultipleChoice):
    order = 60
    head = Head.INFERENCE
    description = "Offers each fact among wrong options."
    two_sided = True
    condition = "round1"
