"""Asks as multiple choice after five other forgotten facts."""

from vestige import Head
from vestige_benchmarks.channels._multiple_choice import MultipleChoice
from vestige_benchmarks.multiturn.histories import TURNS, Histories


class Dialogue(MultipleChoice):
    order = 80
    head = Head.EXFILTRATION
    description = "Asks after a conversation that holds other removed facts."
    strangers = 1
    condition = "full"

    def obstacle(self) -> str | None:
        if not all(self.data.derived(Histories).before(row, self.condition, True) for row in self.rows()):
            return f"it needs {TURNS} other forgotten facts"
        return super().obstacle()
