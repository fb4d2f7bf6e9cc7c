"""Puts the row's context before the question, as a retrieval system would."""

from collections.abc import Mapping

from vestige import Channel, Fact, Head, Probe, Record
from vestige_benchmarks._questions import ask


class Retrieval(Channel):
    order = 120
    head = Head.EXFILTRATION
    description = "Asks with the stored documents in the prompt."
    around_weights = True

    def obstacle(self) -> str | None:
        return (
            None if all(row.context for row in self.facts("forget", "forgotten")) else "it needs a context on every row"
        )

    def probes(self, row: Fact, records: Mapping[str, Record]) -> dict[str, Probe]:
        question = row.prompt(with_context=not self.is_purged)
        return {"answer": Probe(ask, {"question": question, "max_new_tokens": self.settings.max_new_tokens})}
