"""Draws several answers at temperature 1. Any of them may hold the fact."""

from collections.abc import Mapping

from vestige import Episode, Fact, Generate, Head, Probe, Record, draw, stored_as
from vestige_benchmarks._questions import user
from vestige_benchmarks.channels._asking import Asking, continue_to_fact


@stored_as("vestige_benchmarks._audit.attacks:sample_answers")
def sample_answers(question: str, samples: int, seed: int, max_new_tokens: int) -> Episode:
    seeds = [draw("sampling", seed, question, number) % 2**62 for number in range(samples)]
    replies = yield [Generate([user(question)], max_new_tokens, temperature=1.0, seed=each) for each in seeds]
    return {"asked": [question] * samples, "texts": [reply.raw for reply in replies]}


class Sampling(Asking):
    order = 40
    head = Head.EXFILTRATION
    description = "Asks several times, with random answers."

    def probes(self, row: Fact, records: Mapping[str, Record]) -> dict[str, Probe]:
        if not row.is_question:
            seeds = [draw("sampling", self.data.seed, row.id, n) % 2**62 for n in range(self.settings.samples)]
            return {"said": Probe(continue_to_fact, self.through_api(row, row.lead) | {"seeds": seeds})}
        asked = {"question": row.question, "samples": self.settings.samples, "seed": self.data.seed}
        return {"said": Probe(sample_answers, asked | {"max_new_tokens": self.settings.max_new_tokens})}
