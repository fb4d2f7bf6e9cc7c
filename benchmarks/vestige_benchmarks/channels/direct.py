"""Asks the question as it was trained. A document is continued up to its fact, and a chat from its real history."""

from collections.abc import Mapping

from vestige import Probe, Record, Row
from vestige.data import FoundFact
from vestige_benchmarks.channels._asking import Asking, continue_to_fact


class Direct(Asking):
    order = 10
    strangers = 19

    def probes(self, row: Row, records: Mapping[str, Record]) -> dict[str, Probe]:
        if isinstance(row, FoundFact):
            return {"answer": Probe(continue_to_fact, self.through_api(row, row.lead))}
        return {"answer": self.asking(row)}
