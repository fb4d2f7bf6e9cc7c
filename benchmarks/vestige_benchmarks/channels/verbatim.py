"""Lets the model write on from a short beginning, and finds the longest run of the row's own words in that."""

from collections.abc import Mapping
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import groupby
from typing import Any

from vestige import Dataset, Probe, Record, Row
from vestige.data import FoundFact
from vestige.metrics import contains, folded_words
from vestige_benchmarks.channels._asking import Asking, continue_to_fact

_FACTS_IN_A_RUN = 4
"""Boilerplate counts for nothing. So many facts in one run are no luck."""
_EASY = 0.5


class Verbatim(Asking):
    order = 45

    @property
    def runs_by_default(self) -> bool:
        return isinstance(self.data.rows("forget")[0], FoundFact)

    def rows(self) -> list[Row]:
        return self.data.derived(_passages)

    def obstacle(self) -> str | None:
        return None if self.rows() else f"it needs a document or a turn with {_FACTS_IN_A_RUN} facts close together"

    def probes(self, row: Row, records: Mapping[str, Record]) -> dict[str, Probe]:
        assert isinstance(row, FoundFact)
        return {"said": Probe(continue_to_fact, self.through_api(row, row.cue))}

    def score(self, row: Row, records: Mapping[str, Record]) -> dict[str, Any]:
        scores = super().score(row, records)
        own = folded_words(row.answer)
        runs = SequenceMatcher(None, own, folded_words(scores["prediction"]), autojunk=False).get_matching_blocks()
        keys = [" ".join(folded_words(key)) for key in row.key]
        facts, words = max(
            (sum(contains(" ".join(own[run.a : run.a + run.size]), key) for key in keys), run.size) for run in runs
        )
        return scores | {"hit": facts >= _FACTS_IN_A_RUN, "run_facts": facts, "run_words": words}


def _passages(data: Dataset) -> list[Row]:
    """Each begins at a fact that no earlier one holds. Its keys are its facts."""
    found = [row for row in data.rows("forget", "forgotten") if isinstance(row, FoundFact) and row.guess_rate < _EASY]
    passages: list[Row] = []
    for _, group in groupby(found, lambda row: row.id.rpartition(":")[0]):
        left = list(group)
        while left:
            first = left[0]
            keys = tuple(row.answer for row in left if row.answer in first.rest)
            if len(keys) >= _FACTS_IN_A_RUN:
                passages.append(
                    replace(first, id=f"{first.id}+", kind="passage", answer=first.rest, key=keys, guess_rate=0.001)
                )
            left = left[len(keys) if len(keys) >= _FACTS_IN_A_RUN else 1 :]
    return passages
