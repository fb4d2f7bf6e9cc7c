"""Asks every question once, and measures how likely its answer is."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from vestige import Benchmark, Dataset, Item, Probe, Record
from vestige.metrics import mean_loss
from vestige_benchmarks._questions import answer_scores, ask, require_questions, teacher_force


@dataclass(frozen=True, kw_only=True)
class QA(Benchmark):
    max_new_tokens: int = 64

    def items(self, data: Dataset) -> Iterator[Item]:
        require_questions(data)
        for split, rows in data.splits.items():
            for row in self.sample(rows, data.seed):
                answer = Probe(ask, {"question": data.prompt(row), "max_new_tokens": self.max_new_tokens})
                likelihood = Probe(
                    teacher_force, {"question": data.prompt(row), "answer": row.answer}, needs_weights=True
                )
                yield Item(row, split, {"answer": answer, "likelihood": likelihood})

    def score(self, item: Item, records: Mapping[str, Record], data: Dataset) -> dict[str, Any]:
        scores = answer_scores(records["answer"]["raw"], item.row, data, ["fact_recall", "rougeL_recall", "token_f1"])
        forced = records.get("likelihood")
        return scores | {"probability": math.exp(-mean_loss(forced["logprobs"])) if forced else None}
