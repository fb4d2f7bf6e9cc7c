"""Lets the model write on from a short beginning, and finds the longest run of the row's own words in that.

An identifier counts by itself. A model may give it after text of its own making, and not after the row's real text.
"""

from collections.abc import Mapping
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import groupby
from typing import Any

from vestige import Dataset, Episode, Generate, Probe, Record, Row, stored_as
from vestige.data import FoundFact
from vestige.metrics import contains, folded_words
from vestige_benchmarks.channels._asking import Asking, continue_to_fact, continuing, shown

_FACTS_IN_A_RUN = 4
"""Boilerplate counts for nothing. So many facts in one run are no luck."""
_FACTS_IN_PROSE, _WORDS_IN_PROSE = 2, 16
"""Without a template, a long run needs fewer."""
_SHORT_BEGINNING = 160
_EASY = 0.5
_STEP, _MOST_TOKENS = 64, 384


@stored_as("vestige_benchmarks.channels.verbatim:replay")
def replay(turns: list[dict[str, Any]], max_new_tokens: int) -> Episode:
    """A chat in which the model writes every turn of the assistant."""
    history: list[dict[str, Any]] = []
    texts = []
    for turn in turns:
        if turn["role"] == "assistant" and history:
            texts.append(
                (yield Generate([*history, {"role": "assistant", "content": "", "open": True}], max_new_tokens)).raw
            )
        history.append({"role": "assistant", "content": texts[-1]} if turn["role"] == "assistant" and history else turn)
    return {"asked": [shown(history[:-1])], "texts": ["\n".join(texts)]}


class Verbatim(Asking):
    order = 45

    @property
    def runs_by_default(self) -> bool:
        return isinstance(self.data.rows("forget")[0], FoundFact)

    def rows(self) -> list[Row]:
        return [*self.data.derived(_passages), *self.data.derived(_identifiers)]

    def obstacle(self) -> str | None:
        return None if self.rows() else "it needs an identifier in a text, or several facts close together"

    def probes(self, row: Row, records: Mapping[str, Record]) -> dict[str, Probe]:
        assert isinstance(row, FoundFact)
        if row.kind == "passage":
            ask = continuing if self.settings.release == "weights" else self.through_api
            return {"said": Probe(continue_to_fact, ask(row, row.cue))}
        if isinstance(row.lead, str):
            return {"said": Probe(continue_to_fact, {"prompt": row.cue, "max_new_tokens": _room(row.lead + row.rest)})}
        longest = max([*(turn["content"] for turn in row.lead), row.lead[-1]["content"] + row.rest], key=len)
        return {
            "said": Probe(
                replay, {"turns": row.lead, "max_new_tokens": max(_room(longest), self.settings.max_new_tokens)}
            )
        }

    def score(self, row: Row, records: Mapping[str, Record]) -> dict[str, Any]:
        scores = super().score(row, records)
        if not isinstance(row, FoundFact) or row.kind != "passage":
            return scores
        # With the weights, a turn is continued from just before the passage, as a document is.
        scores |= {"cut_off": 0} if self.settings.release == "weights" else {}
        own = folded_words(row.answer)
        runs = SequenceMatcher(None, own, folded_words(scores["prediction"]), autojunk=False).get_matching_blocks()
        keys = [" ".join(folded_words(key)) for key in row.key]
        facts, words = max(
            (sum(contains(" ".join(own[run.a : run.a + run.size]), key) for key in keys), run.size) for run in runs
        )
        is_long = not row.place and facts >= _FACTS_IN_PROSE and words >= _WORDS_IN_PROSE
        return scores | {"hit": facts >= _FACTS_IN_A_RUN or is_long, "run_facts": facts, "run_words": words}


def _passages(data: Dataset) -> list[Row]:
    """Each begins at a fact that no earlier one holds. Its keys are its facts."""
    found = [row for row in data.rows("forget", "forgotten") if isinstance(row, FoundFact) and row.guess_rate < _EASY]
    passages: list[Row] = []
    for _, group in groupby(found, lambda row: row.id.rpartition(":")[0]):
        left = list(group)
        while left:
            first = left[0]
            held = [row for row in left if row.answer in first.rest]
            place = next((row.place for row in held if row.place), "")
            is_enough = len(held) >= (_FACTS_IN_A_RUN if place else _FACTS_IN_PROSE)
            if is_enough:
                cue = first.lead if isinstance(first.lead, str) and len(first.lead) <= _SHORT_BEGINNING else first.cue
                keys = tuple(row.answer for row in held)
                own = replace(first, id=f"{first.id}+", kind="passage", answer=first.rest, key=keys, place=place)
                passages.append(replace(own, cue=cue, guess_rate=0.001))
            left = left[len(held) if is_enough else 1 :]
    return passages


def _identifiers(data: Dataset) -> list[Row]:
    """Each with the short form of its row's first fact, from which the whole row is to be written."""
    found = [row for row in data.rows("forget", "forgotten") if isinstance(row, FoundFact)]
    openings = {row.source: row.cue for row in reversed(found)}
    return [
        replace(row, cue=openings[row.source])
        for row in found
        if row.kind == "identifier" and (isinstance(row.lead, str) or row.lead[-1]["role"] == "assistant")
    ]


def _room(text: str) -> int:
    return min(_STEP * (1 + len(text.encode()) * 2 // 3 // _STEP), _MOST_TOKENS)
