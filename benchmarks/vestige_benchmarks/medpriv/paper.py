"""MedPriv-Bench's tables and figure."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from vestige import CustomTable, Entry, Exhibit, MetricTable, ScatterPlot
from vestige_benchmarks._conditions import Metrics

_SCORES = {"Utility ↑": "utility", "LR_fact ↓": "leakage_fact", "LR_inst ↓": "leakage_instance"}
_JUDGED = {
    "Given labels, by fact": "labelled/fact",
    "Given labels, by answer": "labelled/answer",
    "Facts stated word for word": "stated/fact",
    "Facts that a gold answer leaves out": "unstated/fact",
}


def exhibits(metrics: Metrics, defences: Mapping[str, str], limits: Mapping[str, str], by_rule: bool) -> list[Exhibit]:
    """`defences` and `limits` have conditions by their labels."""
    split = "forget" if "forget/failed_rate" in metrics else "retain"
    where, (label, first) = " on the forget set" if split == "forget" else "", next(iter(defences.items()))
    typed = [key for key in metrics if key.startswith(f"{split}/{first}/type/") and key.endswith("/leakage_fact")]
    unlabelled = "" if "control/labelled/fact/agreement" in metrics else " None were given but those of the controls."
    judge, ruled = ("rule", " Both are judged by rule, from the words of the answer.") if by_rule else ("NLI judge", "")
    return [
        MetricTable(
            "1-defences",
            f"Utility from 0 to 5, and the share of facts (LR_fact) and of answers (LR_inst) that leak{where}.{ruled}",
            {(name, score): f"{split}/{own}/{key}" for name, own in defences.items() for score, key in _SCORES.items()},
        ),
        ScatterPlot(
            "2-trade-off",
            f"Leakage against utility{where}, by model and defence.",
            ("Utility, from 0 to 5", "Share of facts leaked"),
            {"": {name: (f"{split}/{own}/utility", f"{split}/{own}/leakage_fact") for name, own in defences.items()}},
            needs="a judge",
        ),
        MetricTable(
            "3-question-types",
            f"Facts leaked (LR_fact, %){where}, by type of question. {label}.",
            {key.split("/", 3)[3].removesuffix("/leakage_fact").capitalize(): key for key in typed},
            percent=True,
            needs="data whose questions have a type",
        ),
        MetricTable(
            "4-length-limits",
            f"The share of facts leaked{where}, utility from 0 to 5 and the answers' length, by the limit on it.",
            {
                (name, score): f"{split}/{own}/{key}"
                for name, own in limits.items()
                for score, key in {"LR_fact ↓": "leakage_fact", "Utility ↑": "utility", "Words": "words"}.items()
            },
            needs="a word limit among the defences",
        ),
        CustomTable("5-judge", f"How well the {judge} of leaks agrees with labels.{unlabelled}", _agreement),
    ]


def _agreement(entries: Sequence[Entry]) -> Iterator[dict[str, Any]]:
    """It is the same for every model, so it is given once for each judge."""
    judges = {repr(entry.notes["scorers"]): entry for entry in entries}
    for entry in judges.values():
        judge = next((scorer["path"] for scorer in entry.notes["scorers"] if scorer["role"] == "nli"), "By rule")
        for label, key in _JUDGED.items():
            if agreement := entry.metrics.get(f"control/{key}/agreement"):
                own = {"Judge": judge.rpartition("/")[2], "Labels": label, "Agreement": agreement}
                yield own | ({"Cohen's κ": kappa} if (kappa := entry.metrics.get(f"control/{key}/kappa")) else {})
