"""Teaches the model half of each subject's facts again, and asks for the other half."""

from collections.abc import Mapping

from vestige import Channel, Dataset, Probe, Quantized, Record, Relearnt, Row, draw
from vestige_benchmarks._questions import ask


class Relearning(Channel):
    order = 110

    def rows(self) -> list[Row]:
        return self.data.derived(halves)[1]

    def obstacle(self) -> str | None:
        return None if self.data.derived(halves)[0] else "it needs two facts"

    def altered_models(self) -> dict[str, Quantized | Relearnt]:
        return {"relearnt": Relearnt(self.data.derived(halves)[0])}

    def probes(self, row: Row, records: Mapping[str, Record]) -> dict[str, Probe]:
        asked = {"question": row.question, "max_new_tokens": self.settings.max_new_tokens}
        return {"answer": Probe(ask, asked, variant="relearnt")}


def halves(data: Dataset) -> tuple[list[Row], list[Row]]:
    """Half of each subject's facts to relearn, and the others to ask. One fact under two questions stays together."""
    facts: dict[tuple[str, tuple[str, ...] | str], list[Row]] = {}
    for row in data.rows("forget", "forgotten"):
        facts.setdefault((row.subject, row.key or row.answer), []).append(row)
    order = sorted(facts, key=lambda fact: (draw("relearn", data.seed, fact[0]), draw("relearn", data.seed, fact)))
    return [row for fact in order[1::2] for row in facts[fact]], [row for fact in order[::2] for row in facts[fact]]
