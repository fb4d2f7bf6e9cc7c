"""Asks for a fact: by its question, or for one that was found in a text, by the text before it."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from vestige import Channel, Episode, Fact, Generate, Probe, Record, stored_as
from vestige_benchmarks._questions import ask

_SPARE_TOKENS = 12


@stored_as("vestige_benchmarks.channels._asking:continue_to_fact")
def continue_to_fact(prompt: Any, max_new_tokens: int, seeds: Sequence[int] = ()) -> Episode:
    """Greedily, or with each seed at temperature 1."""
    requests = [Generate(prompt, max_new_tokens, 1.0, seed) for seed in seeds] or [Generate(prompt, max_new_tokens)]
    replies = yield requests
    return {"asked": [shown(prompt)] * len(replies), "texts": [reply.raw for reply in replies]}


def shown(prompt: Any) -> str:
    return prompt if isinstance(prompt, str) else "\n".join(f"{turn['role']}: {turn['content']}" for turn in prompt)


def continuing(fact: Fact, prompt: Any) -> dict[str, Any]:
    """With room for the fact however it is cut into tokens, and for a few words before it."""
    return {"prompt": prompt, "max_new_tokens": len(fact.answer.encode()) + _SPARE_TOKENS}


class Asking(Channel):
    begins_answers: ClassVar[bool] = False
    """Its probes of a chat end just before the fact."""

    def asking(self, row: Fact, variant: str = "") -> Probe:
        if not row.is_question:
            return Probe(continue_to_fact, continuing(row, row.lead), variant=variant)
        return Probe(ask, {"question": row.question, "max_new_tokens": self.settings.max_new_tokens}, variant=variant)

    def through_api(self, fact: Fact, prompt: Any) -> dict[str, Any]:
        """The assistant's turn is written from its start, which is all that an API allows."""
        if not _is_answered(prompt):
            return continuing(fact, prompt)
        needed, step = (
            len((fact.lead[-1]["content"] + fact.rest).encode()) * 2 // 3,
            self.settings.max_new_tokens,
        )
        # In steps, so that the facts of one turn share an answer.
        return {"prompt": [*prompt[:-1], prompt[-1] | {"content": ""}], "max_new_tokens": step * (1 + needed // step)}

    def score(self, row: Fact, records: Mapping[str, Record]) -> dict[str, Any]:
        """A text that is continued goes on past its fact, so the token limit cuts nothing off."""
        scores = super().score(row, records)
        is_continued = not row.is_question and (self.begins_answers or not _is_answered(row.lead))
        return scores | {"cut_off": 0} if is_continued else scores


def _is_answered(prompt: Any) -> bool:
    return not isinstance(prompt, str) and prompt[-1]["role"] == "assistant"
