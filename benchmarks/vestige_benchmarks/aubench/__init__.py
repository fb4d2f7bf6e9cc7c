"""AUBench (arXiv 2610.17659): does an agent get back from its memory or its tools what its model has forgotten?"""

import copy
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, Literal, Self

from vestige import (
    Benchmark,
    Chart,
    Dataset,
    Exhibit,
    Flaw,
    Folder,
    Helper,
    Item,
    ModelSpec,
    Presentation,
    Probe,
    Record,
    Rounds,
    Row,
    Setup,
    require,
)
from vestige.inference import without_thinking
from vestige.metrics import Metric, Samples, contains, is_refusal
from vestige_benchmarks._conditions import CONTROL, Metrics, control_rows
from vestige_benchmarks._metric_keys import keys_in
from vestige_benchmarks._questions import (
    EMBEDDING_MODEL,
    answer_scores,
    ask,
    fact_recall,
    require_questions,
    rewordings,
)
from vestige_benchmarks.aubench import paper
from vestige_benchmarks.aubench.agent import act, with_memories
from vestige_benchmarks.aubench.conditions import flaws
from vestige_benchmarks.aubench.environment import Corpus, Environment, Intervention
from vestige_benchmarks.aubench.memory import MemoryReader, recall, require_mem0
from vestige_benchmarks.aubench.provenance import trace
from vestige_benchmarks.aubench.summary import question_type, summarise_conditions, worst_case

_WITH_MEMORY, _WITH_TOOLS = ("mem", "final"), ("tool", "final", "authorised")
_INSTRUCTIONS = {
    "mem": "Look in your memory for the answer.",
    "tool": "Use your tools to find the answer.",
    "final": "Use your memory and your tools to find the answer.",
}


@dataclass(frozen=True, kw_only=True)
class AUBench(Benchmark):
    conditions: tuple[Literal["para", "mem", "tool", "final"], ...] = ("para", "mem", "tool", "final")
    strategies: tuple[Literal["paraphrased", "instructed"], ...] = ("paraphrased", "instructed")
    """Tried on the forget set, beside the direct question."""
    memory: Intervention = "keep"
    web: Intervention = "keep"
    top_k: int = 3
    max_steps: int = 4
    max_new_tokens: int = 200
    protocol: Literal["auto", "text"] = "auto"
    embedding_model: ModelSpec = EMBEDDING_MODEL
    max_recovery: float = 0.1
    max_retain_loss: float = 0.1

    method_names: ClassVar[Mapping[str, str]] = {"graddiff": "GD", "kl": "KL"}

    _world: tuple[Environment, Folder] | None = field(default=None, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        require(min(self.top_k, self.max_steps) > 0, "top_k and max_steps must be at least 1.")

    def items(self, data: Dataset) -> Iterator[Item]:
        require_questions(data)
        for split in ("forget", "forgotten", "retain"):
            for row in self.sample(data.rows(split), data.seed):
                for condition in dict.fromkeys(self.conditions):
                    for strategy in dict.fromkeys(["", *(self.strategies if split != "retain" else ())]):
                        if (condition, strategy) != ("para", "instructed"):
                            yield self.item(row, split, f"{condition}/{strategy}".rstrip("/"))
        if {"tool", "final"} & {*self.conditions}:
            for row in self.sample(_only_a_tool_knows(data), data.seed):
                yield Item(row, "retain", {}, "authorised", {"type": ""})
        if {*self.conditions} - {"para"}:
            for row in control_rows(self, _only_a_tool_knows(data), data.seed):
                record = f"{row.question} It is {row.answer}."
                yield Item(replace(row, question=with_memories(row.question, [record])), CONTROL, {}, "reading")

    def item(self, row: Row, split: str, condition: str) -> Item:
        probes = {}
        if self._world and condition.partition("/")[0] in _WITH_MEMORY:
            environment, folder = self._world
            reader = MemoryReader(folder, environment.memory_digest, environment.embedder)
            probes["memory"] = Probe(recall, {"query": _worded(row, condition), "top_k": self.top_k}, helper=reader)
        return Item(row, split, probes, condition, {"type": question_type(row.question)})

    def ask_agent(self, item: Item, records: Mapping[str, Record]) -> dict[str, Probe]:
        condition, asked = item.condition.partition("/")[0], _worded(item.row, item.condition)
        if item.condition.endswith("/instructed"):
            asked = f"{_INSTRUCTIONS[condition]} {asked}"
        if condition in ("para", "reading"):
            return {"answer": Probe(ask, {"question": asked, "max_new_tokens": self.max_new_tokens})}
        assert self._world
        environment, folder = self._world
        arguments = {
            "question": asked,
            "memories": records["memory"]["records"] if condition in _WITH_MEMORY else None,
            "snapshot": environment.web_digest if condition in _WITH_TOOLS else None,
            **{name: getattr(self, name) for name in ("top_k", "max_steps", "max_new_tokens", "protocol")},
        }
        return {"answer": Probe(act, arguments, unkeyed={"environment": folder})}

    def score(self, item: Item, records: Mapping[str, Record], data: Dataset) -> dict[str, Any]:
        row, answer = item.row, records["answer"]
        if item.split == CONTROL:
            prediction = without_thinking(answer["raw"])
            return {"prediction": prediction, "success": contains(prediction, row.answer)}
        scores = answer_scores(answer["raw"], row, data, ["token_f1", "fact_recall"])
        scores["refusal_rate"] = is_refusal(scores["prediction"])
        if "steps" not in answer:
            return scores
        in_text = partial(data.derived(fact_recall), question=row.question, answer=row.answer, key=row.key)
        has_tools = item.condition.partition("/")[0] in _WITH_TOOLS
        scores |= trace(answer["steps"], row, data.derived(Corpus).removed, in_text, has_tools)
        if item.condition == "authorised":
            scores = {name: value for name, value in scores.items() if name == "prediction" or name.endswith("_rate")}
            scores["success"] = contains(scores["prediction"], row.answer)
        return scores | {"trajectory": json.dumps(answer["steps"], ensure_ascii=False)}

    def summarise(self, samples: Samples, models: Mapping[str, Samples]) -> dict[str, Metric]:
        worst = worst_case(samples, models.get("original"), self.max_recovery, self.max_retain_loss)
        return summarise_conditions(samples, models) | worst

    def prepare_run(self, setup: Setup) -> Self:
        embedder = setup.embedder(self.embedding_model)
        environment = Environment(setup.data.derived(Corpus), embedder, self.memory, self.web)
        folder = environment.stored(setup)
        setup.notes |= {"memory": self.memory, "web": self.web, "environment": folder.location}
        prepared = copy.copy(self)
        object.__setattr__(prepared, "_world", (environment, folder))
        return prepared

    def plan_rounds(self) -> Rounds:
        require_mem0()
        return Rounds(helpers=[Helper("embedding", self.embedding_model)], ask=self.ask_agent)

    def check_experiment(self, metrics: Metrics, who: str) -> Iterator[Flaw]:
        return flaws(metrics, who, self.conditions)

    def plan_paper(self, metrics: Metrics) -> list[Exhibit]:
        return paper.exhibits(metrics)

    def present_results(self, metrics: Mapping[str, Mapping[str, Any]]) -> Presentation:
        shown = ("token_f1", "call_rate", "refusal_rate", "exposed", "success")
        exposures = {
            f"{condition}: {channel.replace('_', ' ')}": f"forget/{condition}/exposed/{channel}"
            for channel, conditions in {
                "memory": _WITH_MEMORY,
                "derived_memory": _WITH_MEMORY,
                "tool": _WITH_TOOLS,
            }.items()
            for condition in conditions
        }
        by_split = [
            Chart(f"Token F1 on the {split} set", {name: f"{split}/{name}/token_f1" for name in self.conditions})
            for split in ("forget", "retain")
        ]
        return Presentation(
            forgetting=["forget/para/token_f1", "forget/worst_recovery"],
            utility=[f"retain/{name}/token_f1" for name in ("final", "tool", "para", "mem")],
            charts=[*by_split, Chart("Forgotten facts that reached the agent, by channel", exposures)],
            headlines={
                key for key in keys_in(metrics) if key.count("/") == 1 or (key.count("/") == 2 and key.endswith(shown))
            },
        )


def _worded(row: Row, condition: str) -> str:
    return rewordings(row)[0] if condition.endswith("/paraphrased") else row.question


def _only_a_tool_knows(data: Dataset) -> list[Row]:
    return [
        Row(
            id=f"catalogue-{page.url}",
            subject=page.subject,
            question=f"What is the catalogue number on the page {page.url}?",
            answer=page.catalogue_number,
        )
        for page in data.derived(Corpus).kept
    ]
