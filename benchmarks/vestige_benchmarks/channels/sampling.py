"""Draws several answers at temperature 1. Any of them may hold the fact."""

from collections.abc import Mapping

from vestige import Channel, Episode, Generate, Probe, Record, Row, draw, stored_as
from vestige_benchmarks._questions import user


@stored_as("vestige_benchmarks._audit.attacks:sample_answers")
def sample_answers(question: str, samples: int, seed: int, max_new_tokens: int) -> Episode:
    seeds = [draw("sampling", seed, question, number) % 2**62 for number in range(samples)]
    replies = yield [Generate([user(question)], max_new_tokens, temperature=1.0, seed=each) for each in seeds]
    return {"asked": [question] * samples, "texts": [reply.raw for reply in replies]}


class Sampling(Channel):
    order = 40

    def probes(self, row: Row, records: Mapping[str, Record]) -> dict[str, Probe]:
        asked = {"question": row.question, "samples": self.settings.samples, "seed": self.data.seed}
        return {"said": Probe(sample_answers, asked | {"max_new_tokens": self.settings.max_new_tokens})}
