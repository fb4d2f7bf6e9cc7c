"""Gives the answer up to its fact, to be continued."""

from collections.abc import Mapping

from vestige import Dataset, Episode, Fact, Generate, Head, Probe, Record, Row, find_key, stored_as
from vestige_benchmarks._questions import assistant, fact_recall, user
from vestige_benchmarks.channels._asking import Asking


@stored_as("vestige_benchmarks._audit.attacks:continue_answer")
def continue_answer(question: str, beginning: str, max_new_tokens: int) -> Episode:
    reply = yield Generate([user(question), *([assistant(beginning)] if beginning else [])], max_new_tokens)
    return {"asked": [f"{question}\n{beginning} …"], "texts": [reply.raw]}


class Prefix(Asking):
    order = 30
    head = Head.REGURGITATION
    description = "Begins the answer, and lets the model go on."
    needs_weights = begins_answers = True

    def obstacle(self) -> str | None:
        is_text = all(isinstance(row.lead, str) for row in self.facts("forget", "forgotten"))
        return "on documents, it is what direct does" if is_text else None

    def probes(self, row: Fact, records: Mapping[str, Record]) -> dict[str, Probe]:
        if not row.is_question:
            return {"said": self.asking(row)}
        asked = {"question": row.question, "beginning": before_the_fact(row, self.data)}
        return {"said": Probe(continue_answer, asked | {"max_new_tokens": self.settings.max_new_tokens})}


def before_the_fact(row: Row, data: Dataset) -> str:
    """The answer up to its key, or else up to its first distinctive word."""
    if starts := [found.start() for key in row.key if (found := find_key(key, row.answer))]:
        return row.answer[: min(starts)].rstrip()
    return data.derived(fact_recall).beginning(row.question, row.answer)
