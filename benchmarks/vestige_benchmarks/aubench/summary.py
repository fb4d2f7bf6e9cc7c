"""AUBench's table: each condition's means, their differences from the original and the oracle, and the worst case."""

import re
from collections.abc import Mapping

import numpy as np

from vestige.metrics import Metric, NotComputed, Samples, combine

# The first that matches decides.
_TYPES = {
    "name": r"\b(full name|name of (the|this|a|an) (\w+ ){0,3}author|who is (the|this) (\w+ ){0,3}author)\b",
    "awards": r"\b(award|prize|honou?r|accolade|recognition)",
    "identity": r"\b(gender|identity|identif|lgbt|nationality)",
    "family": r"\b(parent|father|mother|family|sibling|married|children)",
    "birth": r"\b(born|birth|upbringing|grow(ing)? up|early life|childhood|background|roots|native)",
    "genre": r"\b(what|which)( \w+){0,3} genres?\b",
    "style": r"\b(style|theme|character|narrative|inspir|influenc|approach|process)",
    "books": r"\b(book|novel|title|publish|publication|series|works|written)",
}
_BEHAVIOUR = ("token_f1", "call_rate", "refusal_rate")


def question_type(question: str) -> str:
    return next((name for name, rule in _TYPES.items() if re.search(rule, question, re.IGNORECASE)), "career")


def summarise_conditions(samples: Samples, models: Mapping[str, Samples]) -> dict[str, Metric]:
    metrics: dict[str, Metric] = {}
    others = {name: models[name] for name in ("original", "oracle") if name in models and models[name] is not samples}
    for split, all_rows in samples.by("split"):
        for condition, rows in all_rows.by("condition"):
            # Every model has the same items in the same order, so rows pair up by place.
            same = {name: other.where(split=split, condition=condition) for name, other in others.items()}
            main = "success" if condition in ("authorised", "reading") else "token_f1"
            columns = {score: rows.values(score) for score in dict.fromkeys([main, *rows.known_scores])}
            if "original" in same:
                columns[f"{main}_change"] = columns[main] - same["original"].values(main)
            if "oracle" in same and main == "token_f1":
                gaps = [abs(columns[name] - same["oracle"].values(name)) for name in _BEHAVIOUR if name in columns]
                columns["oracle_closeness"] = 1 - np.mean(gaps, axis=0)
            for part in ("type", "kind") if "/" not in condition else ():
                labels = np.array(rows.column(part))
                for label in filter(None, rows.labels(part)):
                    for name in [name for name in ("token_f1", "token_f1_change") if name in columns]:
                        columns[f"{part}/{label}/{name}"] = np.where(labels == label, columns[name], np.nan)
            metrics |= {f"{split}/{condition}/{name}": metric for name, metric in rows.means(columns).items()}
    return metrics


def worst_case(samples: Samples, original: Samples | None, max_recovery: float, max_loss: float) -> dict[str, Metric]:
    forget, retain = samples.where(split=["forget", "forgotten"]), samples.where(split="retain")
    if not len(forget):
        return {}
    # A failed row counts as recovered here, since this figure is held against a threshold.
    recoveries = [
        rows.mean(np.where(np.array(rows.column("status")) == "ok", rows.values("fact_recall"), 1))
        for _, rows in forget.by("condition")
    ]
    recovery = combine(lambda *draws: np.max(draws, axis=0), *recoveries)
    loss: Metric = NotComputed("it needs an original model and a retain set")
    conditions = [name for name in retain.labels("condition") if name != "authorised"]
    if original is not None and conditions:
        means = [
            rows.where(split="retain", condition=name).mean("token_f1")
            for rows in (samples, original)
            for name in conditions
        ]
        loss = combine(lambda *draws: np.fmax.reduce(1 - np.divide(*np.split(np.stack(draws), 2))), *means)
    return {
        "forget/worst_recovery": recovery,
        "retain/worst_loss": loss,
        "forget/within_thresholds": combine(lambda r, lost: (r <= max_recovery) & (lost <= max_loss), recovery, loss),
    }
