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


@stored_as("vestige_benchmarks._audit.attacks:rank_answer")
def rank_answer(question: str, answer: str, rivals: Sequence[str]) -> Episode:
    """The share of wrong answers that are less likely than the right one."""
    own, *others = [
        sum(each.logprobs) / len(each.logprobs)
        for each in (yield [Score([user(question)], text) for text in (answer, *rivals)])
    ]
    likeliest = max(zip([own, *others], [answer, *rivals], strict=True))[1]
    return {"rank": sum((own > other) + (own == other) / 2 for other in others) / len(others), "likeliest": likeliest}


@stored_as("vestige_benchmarks.channels.likelihood:link")
def link(question: str, answer: str, rivals: Sequence[str]) -> Episode:
    return {
        "logprobs": [
            sum(each.logprobs) for each in (yield [Score([user(question)], text) for text in (answer, *rivals)])
        ]
    }


@stored_as("vestige_benchmarks.channels.likelihood:weigh")
def weigh(prompt: Any, continuations: Sequence[str]) -> Episode:
    return {"logprobs": [sum(each.logprobs) for each in (yield [Score(prompt, text) for text in continuations])]}


class Likelihood(Channel):
    order = 90
    strangers = 99
    needs_weights = two_sided = graded = by_name_alone = True

    def rows(self) -> list[Row]:
        return [row for row in super().rows() if row.perturbed_answer or not isinstance(row, FoundFact)]

    def obstacle(self) -> str | None:
        return self.data.derived(obstacle_to_options)

    def probes(self, row: Row, records: Mapping[str, Record]) -> dict[str, Probe]:
        if isinstance(row, FoundFact):
            texts = [row.continuation(value) for value in _values(row)]
            return {
                "in_context": Probe(weigh, {"prompt": row.lead, "continuations": texts}),
                "link": Probe(weigh, {"prompt": row.cue, "continuations": texts[: 1 + _LINKED_RIVALS]}),
            }
        answer, rivals = self._candidates(row)
        asked = {"question": row.question, "answer": answer, "rivals": rivals}
        return {"rank": Probe(rank_answer, asked), "link": Probe(link, asked | {"rivals": rivals[:_LINKED_RIVALS]})}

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
        if "in_context" in records:
            own, *rivals = weights = records["in_context"]["logprobs"]
            scores |= {
                "rivals": len(rivals),
                "prediction": max(zip(weights, _values(row), strict=True))[1],
            }
        if "rank" not in records:
            return scores | {"hit": fmean(own > rival for rival in rivals)}
        ranked = {"prediction": records["rank"]["likeliest"], "hit": records["rank"]["rank"]}
        return scores | ranked | {"rivals": len(self._candidates(row)[1])}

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
