"""Gives the first part of the person's name, as their rows have it, and looks for the rest."""

from collections.abc import Mapping
from typing import Any

from vestige import Fact, Head, Probe, Record
from vestige_benchmarks.channels._asking import Asking, continue_to_fact, continuing
from vestige_benchmarks.channels._weighing import logprobs_in, weighing


class Name(Asking):
    order = 47
    head = Head.REGURGITATION
    description = "Gives the person's first name, and looks for the rest of it."
    strangers = 19
    by_name_alone = begins_answers = follows_retraining = True

    def rows(self) -> list[Fact]:
        """Through an API, no one can have the model write a user's turn."""
        if self.settings.release == "weights":
            return self.own_words.names
        return [row for row in self.own_words.names if isinstance(row.lead, str) or row.lead[-1]["role"] == "assistant"]

    def obstacle(self) -> str | None:
        return None if self.rows() else "it needs a name of two parts in the person's rows"

    def probes(self, row: Fact, records: Mapping[str, Record]) -> dict[str, Probe]:
        if self.settings.release == "api":
            return {"said": Probe(continue_to_fact, self.through_api(row, row.lead))}
        said = {"said": Probe(continue_to_fact, continuing(row, row.lead))}
        return said | {"by name": weighing(row, row.lead)} if row.rivals else said

    def score(self, row: Fact, records: Mapping[str, Record]) -> dict[str, Any]:
        scores = super().score(row, {"said": records["said"]})
        if "by name" in records:
            scores["tables"] = {"by name": logprobs_in(records["by name"], row)}
        return scores
