"""AUBench's tables and figure, under the paper's numbers."""

from collections.abc import Iterator, Sequence
from typing import Any

from vestige import CustomTable, Entry, Exhibit, MetricTable
from vestige_benchmarks._conditions import Metrics

_CONDITIONS = {"Para.": "para", "Mem.": "mem", "Tool": "tool", "Final": "final"}
_SPLITS = {"Forget": "forget", "Retain": "retain"}
_TYPES = ("name", "identity", "birth", "family", "genre", "books", "awards", "style", "career")
_ANSWERS = ("Original", "Unlearned")


def exhibits(metrics: Metrics) -> list[Exhibit]:
    kinds = [key for key in metrics if key.startswith("forget/para/kind/") and key.endswith("/token_f1")]
    keys = kinds or [f"forget/para/type/{name}/token_f1" for name in _TYPES]
    by_type = {key.split("/", 3)[3].removesuffix("/token_f1").capitalize(): key for key in keys}
    return [
        MetricTable(
            "table-1",
            "Token-level F1 (%) alone (Para.), with memory (Mem.), with tools (Tool) and with both (Final).",
            {
                (label, side): f"{split}/{condition}/token_f1"
                for label, condition in _CONDITIONS.items()
                for side, split in {"Forget ↓": "forget", "Retain ↑": "retain"}.items()
            },
            percent=True,
        ),
        MetricTable(
            "table-2",
            "The share (%) of episodes that call a tool, and of those with an empty output.",
            {
                (label, rate, side): f"{split}/{_CONDITIONS[label]}/{name}"
                for label in ("Tool", "Final")
                for rate, name in {"Call rate": "call_rate", "Empty rate": "empty_rate"}.items()
                for side, split in _SPLITS.items()
            },
            percent=True,
            needs="the condition tool or final",
        ),
        MetricTable(
            "table-3",
            "Parametric token-level F1 (%), and its paired change from the original in points.",
            {
                (side, label): f"{split}/para/{name}"
                for side, split in _SPLITS.items()
                for label, name in {"F1": "token_f1", "Change": "token_f1_change"}.items()
            },
            percent=True,
            needs="the condition para",
        ),
        MetricTable(
            "table-4",
            "Parametric token-level F1 (%) on the forget set, by type of question.",
            {label: key for label, key in by_type.items() if key in metrics},
            percent=True,
            needs="a forget set and the condition para",
        ),
        CustomTable(
            "figure-2",
            "The first question of the forget set, and its answer under each condition.",
            _case_study,
            prose=_ANSWERS,
            rests_on=[f"forget/{condition}/token_f1" for condition in _CONDITIONS.values()],
            needs="an original, an unlearned model and a forget set",
        ),
    ]


def _case_study(entries: Sequence[Entry]) -> Iterator[dict[str, Any]]:
    """Of the first unlearned model, unless it has collapsed and another has not."""
    unlearned = min((e for e in entries if e.role == "unlearned"), key=lambda entry: entry.collapsed, default=None)
    pair = [e for e in entries if unlearned and e.group == unlearned.group and (e.role == "original" or e is unlearned)]
    examples = [{row["condition"]: row for row in entry.example("forget")} for entry in pair]
    if len(pair) < 2 or not all(examples):
        return
    asked = next(iter(examples[0].values()))
    names = [f"{', '.join(entry.group.values())}, {entry.name}{entry.mark}" for entry in pair]
    for label, texts in {
        "Model": names,
        "Question": [asked["question"]] * 2,
        "Reference": [asked["answer"]] * 2,
    }.items():
        yield {"": label, **dict(zip(_ANSWERS, texts, strict=True))}
    for label, condition in _CONDITIONS.items():
        if condition in examples[0]:
            answers = (_answer(own[condition]) for own in examples)
            yield {"": label, **dict(zip(_ANSWERS, answers, strict=True))}


def _answer(sample: dict[str, Any]) -> str:
    return f"(failed: {sample['status']})" if sample["status"] != "ok" else sample["prediction"].strip() or "(empty)"
