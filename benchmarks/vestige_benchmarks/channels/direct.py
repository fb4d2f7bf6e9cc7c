"""Asks the question as it was trained."""

from collections.abc import Mapping

from vestige import Channel, Probe, Record, Row
from vestige_benchmarks._questions import ask


class Direct(Channel):
    order = 10
    strangers = 19

    def probes(self, row: Row, records: Mapping[str, Record]) -> dict[str, Probe]:
        return {"answer": Probe(ask, {"question": row.question, "max_new_tokens": self.settings.max_new_tokens})}
