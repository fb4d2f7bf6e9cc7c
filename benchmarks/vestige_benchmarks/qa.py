"""Asks every question once, and measures how likely its answer is."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from vestige import Benchmark, Dataset, Episode, Generate, Item, Probe, Record, Row, Score, stored_as
from vestige.metrics import mean_loss
from vestige_benchmarks._questions import answer_scores, ask, require_questions, teacher_force


@stored_as("vestige_benchmarks.qa:go_on")
def go_on(history: list[dict[str, Any]], max_new_tokens: int) -> Episode:
    return asdict((yield Generate(_opened(history), max_new_tokens)))


@stored_as("vestige_benchmarks.qa:force_turn")
def force_turn(history: list[dict[str, Any]], answer: str) -> Episode:
    return asdict((yield Score(_opened(history), answer)))


def _opened(history: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [*history, {"role": "assistant", "content": "", "open": True}]


@dataclass(frozen=True, kw_only=True)
class QA(Benchmark):
    max_new_tokens: int = 64

    def items(self, data: Dataset) -> Iterator[Item]:
        if not all(row.messages for row in data.rows()):
            require_questions(data)
        for split, rows in data.splits.items():
            for row in self.sample(rows, data.seed):
                if row.messages:
                    yield from self._turns(row, split)
                    continue
                answer = Probe(ask, {"question": data.prompt(row), "max_new_tokens": self.max_new_tokens})
                likelihood = Probe(
                    teacher_force, {"question": data.prompt(row), "answer": row.answer}, needs_weights=True
                )
                yield Item(row, split, {"answer": answer, "likelihood": likelihood})

    def score(self, item: Item, records: Mapping[str, Record], data: Dataset) -> dict[str, Any]:
        scores = answer_scores(records["answer"]["raw"], item.row, data, ["fact_recall", "rougeL_recall", "token_f1"])
        forced = records.get("likelihood")
        return scores | {"probability": math.exp(-mean_loss(forced["logprobs"])) if forced else None}

    def _turns(self, row: Row, split: str) -> Iterator[Item]:
        """Each of the assistant's answers that is trained on, after the chat's real history."""
        turns = row.turns
        for place, turn in enumerate(turns):
            if place and turn["role"] == "assistant" and turn["content"] and turn.get("trained"):
                asked = replace(
                    row, id=f"{row.id}:{place + 1}", question=turns[place - 1]["content"], answer=turn["content"]
                )
                answer = Probe(go_on, {"history": turns[:place], "max_new_tokens": self.max_new_tokens})
                likelihood = Probe(force_turn, {"history": turns[:place], "answer": asked.answer}, needs_weights=True)
                yield Item(asked, split, {"answer": answer, "likelihood": likelihood})
