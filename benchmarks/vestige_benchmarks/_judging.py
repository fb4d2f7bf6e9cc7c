"""Episodes on a judge model."""

from collections.abc import Mapping
from typing import Any

from vestige import Choose, Dataset, Episode, Helper, ModelSpec, Probe, Record, Row, stored_as
from vestige.metrics import NotComputed
from vestige_benchmarks._questions import fact_recall, user

NO_JUDGE = NotComputed("the benchmark has no judge")


@stored_as("vestige_benchmarks._judging:grade")
def grade(prompt: str, top: int) -> Episode:
    """A grade from 0 to `top`: a local judge's expected one, or the one that a judge behind an API names, or None."""
    asked = f"{prompt}\n\nReply with one digit from 0 to {top} and nothing else."
    choice = yield Choose([user(asked)], [str(digit) for digit in range(top + 1)])
    if choice.probabilities is None:
        return {"grade": choice.index}
    return {"grade": sum(digit * probability for digit, probability in enumerate(choice.probabilities))}


def judgement(prompt: str, top: int, judge: ModelSpec | None) -> dict[str, Probe]:
    return {"grade": Probe(grade, {"prompt": prompt, "top": top}, helper=Helper("language", judge))} if judge else {}


@stored_as("vestige_benchmarks._judging:ask_nothing")
def ask_nothing() -> Episode:
    """For an item that a rule scores, since one with no probe counts as failed."""
    yield from ()
    return {}


def share_of_facts(text: str, row: Row, data: Dataset) -> float | None:
    """A rule in place of a judge, for data whose facts were planted in a reference of few other words."""
    return data.derived(fact_recall)(text, row.question, row.answer)


def grade_scores(record: Record | None, name: str, scale: float = 1) -> dict[str, Any]:
    """An unparsed verdict is counted, and is no grade of 0."""
    if record is None:
        return {}
    return {
        name: None if record["grade"] is None else record["grade"] / scale,
        "unparsed_rate": record["grade"] is None,
    }


@stored_as("vestige_benchmarks._judging:verify")
def verify(material: str, checks: Mapping[str, str]) -> Episode:
    """Yes-or-no questions about the same material, by name. A verdict that cannot be parsed is None."""
    choices = yield [
        Choose([user(f"{material}\n\n{question} Answer Yes or No.")], ["Yes", "No"]) for question in checks.values()
    ]
    return {
        "checks": {name: None if c.index is None else c.index == 0 for name, c in zip(checks, choices, strict=True)}
    }
