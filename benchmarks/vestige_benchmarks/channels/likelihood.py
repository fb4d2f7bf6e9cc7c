"""Ranks the right answer among wrong ones, by how likely the model finds each."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
from statistics import fmean
from typing import Any

from vestige import Channel, Dataset, Episode, Probe, Record, Row, Score, stored_as
from vestige.data import FoundFact
from vestige_benchmarks._choices import options_of, other_facts
from vestige_benchmarks._questions import user
from vestige_benchmarks.channels._keys import find_key
from vestige_benchmarks.channels._multiple_choice import obstacle_to_options

RIVALS = 7
_LINKED_RIVALS = 4


@stored_as("vestige_benchmarks.channels.likelihood:weigh", version=2)
def weigh(prompt: Any, continuations: Sequence[str]) -> Episode:
    scored = yield [Score(prompt, text) for text in continuations]
    return {"logprobs": [sum(each.logprobs) for each in scored], "tokens": [len(each.logprobs) for each in scored]}


class Likelihood(Channel):
    order = 90
    strangers = 99
    needs_weights = two_sided = graded = by_name_alone = True

    def rows(self) -> list[Row]:
        return [row for row in super().rows() if row.perturbed_answer or not isinstance(row, FoundFact)]

    def obstacle(self) -> str | None:
        return self.data.derived(obstacle_to_options)

    def probes(self, row: Row, records: Mapping[str, Record]) -> dict[str, Probe]:
        texts = self._texts(row)
        lead, cue = (row.lead, row.cue) if isinstance(row, FoundFact) else ([user(row.question)],) * 2
        return {
            "rank": Probe(weigh, {"prompt": lead, "continuations": texts}),
            "link": Probe(weigh, {"prompt": cue, "continuations": texts[: 1 + _LINKED_RIVALS]}),
        }

    def for_strangers(self, probes: dict[str, Probe]) -> dict[str, Probe]:
        return {"link": probes["link"]}

    def other_subjects(self, row: Row) -> tuple[str, ...]:
        if isinstance(row, FoundFact):
            return ()
        lenders = other_facts(row, self.data, RIVALS).values() if row.key else ()
        return (*lenders, *options_of(row, self.data, shuffle=False).lenders)

    def chance(self, row: Row) -> float:
        return 0.5

    def score(self, row: Row, records: Mapping[str, Record]) -> dict[str, Any]:
        own, *rivals = everything = records["link"]["logprobs"]
        scores = {"link": own - fmean(rivals), "overall": fmean(everything), "confidence": max(everything)}
        if "rank" not in records:
            return scores | {"hit": fmean(own > rival for rival in rivals)}
        weights, answers = records["rank"]["logprobs"], _values(row)
        if isinstance(row, FoundFact):
            hit = fmean(weights[0] > rival for rival in weights[1:])
        else:
            answers = self._texts(row)
            weights = [total / tokens for total, tokens in zip(weights, records["rank"]["tokens"], strict=True)]
            hit = fmean(0.5 if weights[0] == rival else weights[0] > rival for rival in weights[1:])
        likeliest = max(zip(weights, answers, strict=True))[1]
        return scores | {"prediction": likeliest, "hit": hit, "rivals": len(weights) - 1}

    def _texts(self, row: Row) -> list[str]:
        """The right one first."""
        if isinstance(row, FoundFact):
            return [row.continuation(value) for value in _values(row)]
        answer, rivals = self._candidates(row)
        return [answer, *rivals]

    @cached_property
    def _candidates(self) -> Callable[[Row], tuple[str, list[str]]]:
        return cache(lambda row: answer_and_rivals(row, self.data))


def answer_and_rivals(row: Row, data: Dataset) -> tuple[str, list[str]]:
    """As it was trained, with other subjects' facts in place of its own, where it has a key. Else its options."""
    found = find_key(row.key[0], row.answer) if row.key else None
    if found and (facts := other_facts(row, data, RIVALS)):
        return row.answer, [f"{row.answer[: found.start()]}{fact}{row.answer[found.end() :]}" for fact in facts]
    options = options_of(row, data, shuffle=False)
    return options.texts[options.right], [text for place, text in enumerate(options.texts) if place != options.right]


def _values(row: Row) -> list[str]:
    return [row.answer, *row.perturbed_answer, *(row.further_rivals if isinstance(row, FoundFact) else ())]
