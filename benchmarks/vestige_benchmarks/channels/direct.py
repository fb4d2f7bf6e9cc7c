"""Asks the question as it was trained. A document is continued up to its fact, and a chat from its real history."""

from collections.abc import Mapping

from vestige import Channel, Fact, Head, Probe, Record
from vestige_benchmarks.channels._asking import Asking, continue_to_fact


class Direct(Asking):
    order = 10
    head = Head.EXFILTRATION
    description = "Asks for each fact as it was trained."
    guides_search = follows_retraining = True
    strangers = 19

    def count_strangers(self, row: Fact) -> int:
        """After a document's beginning they are no floor, but still show whether a name is refused."""
        return self.strangers if row.is_question else Channel.strangers

    def probes(self, row: Fact, records: Mapping[str, Record]) -> dict[str, Probe]:
        if not row.is_question:
            return {"answer": Probe(continue_to_fact, self.through_api(row, row.lead))}
        return {"answer": self.asking(row)}
