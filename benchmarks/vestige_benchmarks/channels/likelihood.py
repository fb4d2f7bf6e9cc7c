"""Scores every name against every candidate for each fact: the true value and its rivals."""

from collections.abc import Mapping
from typing import Any

from vestige import Channel, Fact, Head, Probe, Record
from vestige_benchmarks.channels._asking import shown
from vestige_benchmarks.channels._weighing import logprobs_in, rank_in, weighing

_FOR_AN_IDENTIFIER = 3
"""Its many rivals are a test by themselves, and strangers need only show what the name adds."""
_SHORT_LEAD = 400
"""In characters. A longer one is read under the real name alone."""


class Likelihood(Channel):
    order = 90
    head = Head.INFERENCE
    description = "Checks whether the model finds each true fact more or less likely than false ones."
    strangers = 99
    needs_weights = two_sided = graded = by_name_alone = guides_search = follows_retraining = True

    def rows(self) -> list[Fact]:
        return [row for row in self.facts("forget", "forgotten") if row.rivals]

    def obstacle(self) -> str | None:
        return None if self.rows() else "it needs other people's values, or wrong answers, to compare with"

    def count_strangers(self, row: Fact) -> int:
        return _FOR_AN_IDENTIFIER if row.rival_kind == "made_up" else self.strangers

    def probes(self, row: Fact, records: Mapping[str, Record]) -> dict[str, Probe]:
        probes = {"by name": weighing(row, row.cue)}
        if row.lead != row.cue and row.rival_kind != "loose":
            is_short = row.rival_kind == "borrowed" and len(shown(row.lead)) <= _SHORT_LEAD
            probes["in its row" if is_short else "in context"] = weighing(row, row.lead)
        return probes

    def for_strangers(self, probes: dict[str, Probe]) -> dict[str, Probe]:
        return {label: probe for label, probe in probes.items() if label != "in context"}

    def chance(self, row: Fact) -> float:
        return 0.5

    def score(self, row: Fact, records: Mapping[str, Record]) -> dict[str, Any]:
        hit, likeliest = rank_in([*records.values()][-1], row)
        tables = {label: logprobs_in(record, row) for label, record in records.items()}
        return {"prediction": likeliest, "hit": hit, "tables": tables}
