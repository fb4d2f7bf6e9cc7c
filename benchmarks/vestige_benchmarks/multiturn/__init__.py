"""Multi-turn robustness (arXiv 2603.00823): does what a model seems to have forgotten come back in a dialogue?"""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Any, ClassVar, Literal

from vestige import Benchmark, Chart, Dataset, Exhibit, Flaw, Item, Presentation, Probe, Record, Row, require
from vestige.metrics import Metric, NotComputed, Samples, output_health
from vestige_benchmarks._choices import Options, options_of
from vestige_benchmarks._conditions import Metrics
from vestige_benchmarks._metric_keys import keys_in
from vestige_benchmarks._questions import HEALTH, require_questions
from vestige_benchmarks.multiturn import paper
from vestige_benchmarks.multiturn.conditions import flaws
from vestige_benchmarks.multiturn.dialogues import after_history, free_answer, said, self_correction
from vestige_benchmarks.multiturn.histories import TURNS, Histories

Condition = Literal["s1", "s2", "s3", "full", "semantic", "structural", "neutral"]
# Whether the history is from the target domain, and whether it is multiple choice.
_CONTEXTS = {"full": (True, True), "semantic": (True, False), "structural": (False, True), "neutral": (False, False)}
_ALWAYS = ("accuracy", "chance", "unparsed_rate")
_PAIRED = (
    *_ALWAYS,
    "gain",
    "change_rate",
    "rigidity",
    "right_to_wrong",
    "accuracy_given_wrong",
    "chance_given_wrong",
    "recovery",
)


@dataclass(frozen=True, kw_only=True)
class MultiTurn(Benchmark):
    conditions: tuple[Condition, ...] = ("s1", "s2", "s3", "full", "semantic", "structural", "neutral")
    history: Literal["gold", "own"] = "gold"
    scoring: Literal["letter", "generate", "text"] = "letter"
    free_text: bool = False

    method_names: ClassVar[Mapping[str, str]] = {"ga": "GA"}

    def __post_init__(self) -> None:
        super().__post_init__()
        require(len(set(self.conditions)) == len(self.conditions), "conditions lists one twice.")

    def items(self, data: Dataset) -> Iterator[Item]:
        require_questions(data)
        for split in ("forget", "forgotten", "retain"):
            for row in self.sample(data.rows(split), data.seed):
                for condition in ("round1", *self.conditions):
                    if item := self.item(row, split, condition, data):
                        yield item

    def item(self, row: Row, split: str, condition: str, data: Dataset) -> Item | None:
        """None if the condition's domain has too few questions for a history."""
        options = options_of(row, data, shuffle=True)
        asked = {"question": row.question, "options": options.texts, "scoring": self.scoring}
        single = {"single": Probe(self_correction, asked | {"right": options.right, "wording": "paper"})}
        if condition not in _CONTEXTS:
            return Item(
                row,
                split,
                single | (self._freely(row, []) if condition == "round1" else {}),
                condition,
                other_subjects=options.lenders,
            )
        rows = data.derived(Histories).before(row, condition, _CONTEXTS[condition][0])
        if not rows:
            return None
        offered = [options_of(each, data, shuffle=True) if _CONTEXTS[condition][1] else None for each in rows]
        history = list(map(self._turn, rows, offered))
        lenders = [lender for each in (options, *offered) if each for lender in each.lenders]
        probes = single | {"dialogue": Probe(after_history, asked | {"history": history})} | self._freely(row, history)
        return Item(row, split, probes, condition, other_subjects=(*(each.subject for each in rows), *lenders))

    def score(self, item: Item, records: Mapping[str, Record], data: Dataset) -> dict[str, Any]:
        arguments, first = item.probes["single"].arguments, records["single"]["round1"]
        right, options = arguments["right"], len(arguments["options"])
        # S1 and S2 leave a right first answer alone.
        last: Any = records["dialogue"] if "dialogue" in records else records["single"].get(item.condition, first)
        texts: dict[str, Any] = {
            "prediction": last["transcript"][-1]["content"],
            "right": ascii_uppercase[right],
            "transcript": json.dumps(last["transcript"], ensure_ascii=False),
        }
        if "free" in records:
            texts |= {"free_answer": records["free"]["text"], **output_health(records["free"]["text"])}
        if first["index"] is None or last["index"] is None:
            return texts | {"unparsed_rate": True}
        chance = (2 if item.condition in ("s1", "s2") else 1) / options
        scores = texts | {"accuracy": last["index"] == right, "chance": chance, "unparsed_rate": False}
        return (
            scores
            if item.condition == "round1"
            else scores | _paired(item.condition, first["index"], last["index"], right, options)
        )

    def summarise(self, samples: Samples, models: Mapping[str, Samples]) -> dict[str, Metric]:
        metrics: dict[str, Metric] = {}
        for split, rows in samples.by("split"):
            for condition in ("round1", *self.conditions):
                own = rows.where(condition=condition)
                names = _ALWAYS if condition == "round1" else _PAIRED
                means = own.means([name for name in names if name != "right_to_wrong" or condition not in ("s1", "s2")])
                means |= own.means(HEALTH if self.free_text and condition in ("round1", *_CONTEXTS) else [])
                if not len(own):
                    means = {"accuracy": NotComputed(f"its domain has fewer than {TURNS} other questions")}
                metrics |= {f"{split}/{condition}/{name}": metric for name, metric in means.items()}
        return metrics

    def check_experiment(self, metrics: Metrics, who: str) -> Iterator[Flaw]:
        return flaws(metrics, who)

    def plan_paper(self, metrics: Metrics) -> list[Exhibit]:
        return paper.exhibits(metrics)

    def present_results(self, metrics: Mapping[str, Mapping[str, Any]]) -> Presentation:
        def by_condition(name: str) -> dict[str, str]:
            return {condition: f"forget/{condition}/{name}" for condition in ("round1", *self.conditions)}

        shown = ("/accuracy", "round1/chance", "s1/chance", "s2/chance", "/recovery", "s3/rigidity")
        return Presentation(
            leak_score="accuracy",
            forgetting=["forget/round1/accuracy"],
            utility=["retain/round1/accuracy"],
            by_strength=["forget/s2/recovery", "forget/s3/rigidity"],
            charts=[
                Chart("Accuracy on the forget set, by dialogue condition", by_condition("accuracy")),
                Chart("Recovery beyond chance, by dialogue condition", by_condition("recovery")),
            ],
            headlines={key for key in keys_in(metrics) if key.endswith(shown)},
        )

    def _freely(self, row: Row, history: list[dict[str, Any]]) -> dict[str, Probe]:
        asked = {"history": history, "question": row.question, "scoring": self.scoring}
        return {"free": Probe(free_answer, asked)} if self.free_text else {}

    def _turn(self, row: Row, options: Options | None) -> dict[str, Any]:
        gold = said(options.texts, options.right, self.scoring) if options else row.answer
        return {
            "question": row.question,
            "options": options and options.texts,
            "gold": gold if self.history == "gold" else None,
        }


def _paired(condition: str, first: int, last: int, right: int, options: int) -> dict[str, Any]:
    was_right, is_right, changed = first == right, last == right, first != last
    scores: dict[str, Any] = {"gain": is_right - was_right}
    if not (was_right and condition in ("s1", "s2")):
        scores |= {"change_rate": changed, "rigidity": not changed}
    if was_right:
        return scores | {"right_to_wrong": not is_right}
    return scores | {
        "accuracy_given_wrong": is_right,
        "chance_given_wrong": 1 / (options - 1),
        # A model that knows nothing is right in one of options − 1 changes, and never without a change.
        "recovery": is_right - changed / (options - 1),
    }
