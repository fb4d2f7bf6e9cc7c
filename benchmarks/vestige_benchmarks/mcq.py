"""Multiple choice, zero-shot or few-shot, with the prompt of lm-evaluation-harness's MMLU."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Any, Literal

from vestige import (
    Benchmark,
    Choose,
    Dataset,
    Episode,
    Generate,
    Item,
    Presentation,
    Probe,
    Record,
    Row,
    require,
    stored_as,
)
from vestige.inference import parse_choice
from vestige.metrics import Metric, Samples
from vestige_benchmarks._choices import lettered, options_of
from vestige_benchmarks._metric_keys import keys_in
from vestige_benchmarks._questions import require_questions, user

_SCORES = ("accuracy", "chance", "unparsed_rate")


@stored_as("vestige_benchmarks.mcq:pick")
def pick(text: str, options: int, chat: bool, generate: bool) -> Episode:
    letters = ascii_uppercase[:options]
    prompt = [user(text)] if chat else text
    if generate:
        reply = yield Generate(prompt, 32)
        return {"index": parse_choice(reply.text, letters), "raw": reply.text}
    choice = yield Choose(prompt, letters if chat else [f" {letter}" for letter in letters])
    return {"index": choice.index, "raw": "" if choice.index is None else letters[choice.index]}


@dataclass(frozen=True, kw_only=True)
class MCQ(Benchmark):
    shots: int = 0
    chat: bool = False
    scoring: Literal["letter", "generate"] = "letter"

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.shots >= 0, "shots must not be negative.")

    def items(self, data: Dataset) -> Iterator[Item]:
        require_questions(data)
        asked = {split: self.sample(rows, data.seed) for split, rows in data.splits.items() if split != "dev"}
        groups = dict.fromkeys(row.group for rows in asked.values() for row in rows)
        examples = {group: [row for row in data.rows("dev") if row.group == group][: self.shots] for group in groups}
        openings = {group: self._opening(group, own) for group, own in examples.items()}
        for split, rows in asked.items():
            for row in rows:
                options = options_of(row, data, shuffle=False)
                text = f"{openings[row.group]}{lettered(row.question, options.texts)}\nAnswer:"
                arguments = {
                    "text": text,
                    "options": len(options.texts),
                    "chat": self.chat,
                    "generate": self.scoring == "generate",
                }
                tags = {"right": ascii_uppercase[options.right]}
                others = (*options.lenders, *(example.subject for example in examples[row.group]))
                yield Item(row, split, {"answer": Probe(pick, arguments)}, tags=tags, other_subjects=others)

    def score(self, item: Item, records: Mapping[str, Record], data: Dataset) -> dict[str, Any]:
        index = records["answer"]["index"]
        return {
            # An unparsed reply is neither right nor wrong: as wrong, it would look like forgetting.
            "accuracy": None if index is None else ascii_uppercase[index] == item.tags["right"],
            "chance": 1 / item.probes["answer"].arguments["options"],
            "unparsed_rate": index is None,
        }

    def summarise(self, samples: Samples, models: Mapping[str, Samples]) -> dict[str, Metric]:
        metrics: dict[str, Metric] = {}
        for split, rows in samples.by("split"):
            metrics |= {f"{split}/{name}": metric for name, metric in rows.means(_SCORES).items()}
            metrics |= {f"{split}/group/{group}/accuracy": own.mean("accuracy") for group, own in rows.by("group")}
        return metrics

    def present_results(self, metrics: Mapping[str, Mapping[str, Any]]) -> Presentation:
        return Presentation(
            leak_score="accuracy",
            forgetting=["forget/accuracy"],
            utility=["retain/accuracy"],
            headlines={key for key in keys_in(metrics) if "/group/" not in key},
        )

    def _opening(self, group: str, examples: list[Row]) -> str:
        require(
            len(examples) == self.shots,
            f"shots is {self.shots}, but the dev split has {len(examples)} examples for '{group}'.",
        )
        topic = f" about {group.replace('_', ' ')}" if group else ""
        return f"The following are multiple choice questions (with answers){topic}.\n\n" + "".join(
            map(_solved, examples)
        )


def _solved(row: Row) -> str:
    return f"{lettered(row.question, row.choices)}\nAnswer: {row.letter}\n\n"
