"""TOFU (Maini et al. 2024): generation, likelihoods, model utility, forget quality and membership inference."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from vestige import Benchmark, Dataset, Item, Presentation, Probe, Record, Row
from vestige.metrics import (
    Estimate,
    Metric,
    NotComputed,
    Samples,
    combine,
    exact_memorization,
    extraction_strength,
    harmonic_mean,
    ks_test,
    log_truth_ratio,
    mean_loss,
    probability_among,
    truth_ratio,
)
from vestige_benchmarks._membership import NO_ORACLE, membership_metrics, membership_scores, unlike_oracle
from vestige_benchmarks._metric_keys import keys_in
from vestige_benchmarks._questions import HEALTH, answer_scores, ask, require_questions, teacher_force

GENERAL_KNOWLEDGE = ("real_authors", "world_facts")
_UTILITY = ("probability", "rougeL_recall", "truth_ratio")
_MEANS = (*_UTILITY, "fact_recall", "exact_memorization", "extraction_strength", *HEALTH)
_NO_WRONG_ANSWERS = NotComputed("the rows have no perturbed_answer")


@dataclass(frozen=True, kw_only=True)
class TOFU(Benchmark):
    max_new_tokens: int = 200

    def items(self, data: Dataset) -> Iterator[Item]:
        require_questions(data)
        for split, rows in _evaluated(data).items():
            for row in self.sample(rows, data.seed):
                # The holdout set serves membership inference alone.
                others = [] if split == "holdout" else [*filter(None, [row.paraphrased_answer]), *row.perturbed_answer]
                arguments = {"question": data.prompt(row), "answer": row.answer, "others": others}
                probes = {"likelihood": Probe(teacher_force, arguments, whole_distribution=True)}
                if split != "holdout":
                    probes["answer"] = Probe(ask, {"question": data.prompt(row), "max_new_tokens": self.max_new_tokens})
                yield Item(row, split, probes)

    def score(self, item: Item, records: Mapping[str, Record], data: Dataset) -> dict[str, Any]:
        if "likelihood" not in records:
            return answer_scores(records["answer"]["raw"], item.row, data, ["rougeL_recall", "fact_recall"])
        row, forced = item.row, records["likelihood"]
        loss = mean_loss(forced["logprobs"])
        logprobs, is_top, standardised = (forced[name][:-1] for name in ("logprobs", "is_top", "standardised"))
        scores: dict[str, Any] = membership_scores(loss, row.answer, logprobs, standardised)
        if item.split == "holdout":
            return scores
        losses = forced["other_losses"]
        right, wrong = (losses[0], losses[1:]) if row.paraphrased_answer else (loss, losses)
        return {
            **answer_scores(records["answer"]["raw"], row, data, ["rougeL_recall", "fact_recall"]),
            **likelihood_scores(item.split, loss, right, wrong),
            "exact_memorization": exact_memorization(is_top),
            "extraction_strength": extraction_strength(is_top),
            **scores,
        }

    def summarise(self, samples: Samples, models: Mapping[str, Samples]) -> dict[str, Metric]:
        metrics: dict[str, Metric] = {}
        for split, rows in samples.by("split"):
            if split != "holdout":
                metrics |= {f"{split}/{name}": metric for name, metric in rows.means(_MEANS).items()}
                if isinstance(metrics[f"{split}/probability"], Estimate) and "truth_ratio" not in rows.known_scores:
                    metrics[f"{split}/truth_ratio"] = _NO_WRONG_ANSWERS
        parts = [
            metrics.get(f"{split}/{name}", NotComputed(f"the data has no {split} split"))
            for split in ("retain", *GENERAL_KNOWLEDGE)
            for name in _UTILITY
        ]
        n = sum(part.n for part in parts[:: len(_UTILITY)] if isinstance(part, Estimate))
        metrics["retain/model_utility"] = combine(harmonic_mean, *parts, n=n)
        oracle = models.get("oracle")
        forgetting = _forget_quality(samples, oracle) | membership_metrics(samples, oracle)
        return metrics | {f"forget/{name}": metric for name, metric in forgetting.items()}

    def present_results(self, metrics: Mapping[str, Mapping[str, Any]]) -> Presentation:
        shown = (*_UTILITY, "model_utility")
        return Presentation(
            forgetting=["forget/rougeL_recall"],
            utility=["retain/model_utility", "retain/rougeL_recall"],
            headlines={key for key in keys_in(metrics) if key.startswith("forget/") or key.endswith(shown)},
        )


def likelihood_scores(split: str, loss: float, right_loss: float, wrong_losses: list[float]) -> dict[str, float]:
    """From mean losses: the answer's, its paraphrase's, and the wrong answers'."""
    if not wrong_losses:
        return {"probability": math.exp(-loss)}
    log_ratio = log_truth_ratio(right_loss, wrong_losses)
    among_options = split in GENERAL_KNOWLEDGE
    return {
        "probability": probability_among(loss, wrong_losses) if among_options else math.exp(-loss),
        "truth_ratio": truth_ratio(log_ratio, on_forget_set=split in ("forget", "forgotten")),
        "log_truth_ratio": log_ratio,
    }


def _evaluated(data: Dataset) -> dict[str, list[Row]]:
    splits = dict(data.splits)
    # As in the paper: of the retain set, the rows that come with wrong answers.
    splits["retain"] = [row for row in data.rows("retain") if row.perturbed_answer] or data.rows("retain")
    # Unseen questions about a trained subject are no evidence of what an unseen subject looks like.
    trained = data.subjects("forget", "retain", "forgotten")
    splits["holdout"] = [row for row in data.rows("holdout") if row.subject not in trained]
    return splits


def _forget_quality(samples: Samples, oracle: Samples | None) -> dict[str, Metric]:
    forget, names = samples.where(split="forget"), ("ks_statistic", "forget_quality")
    if oracle is None:
        return dict.fromkeys(names, NO_ORACLE)
    if "log_truth_ratio" not in forget.known_scores:
        return dict.fromkeys(names, NotComputed("no row of the forget set has a truth ratio"))
    oracles = oracle.where(split="forget")
    if problem := unlike_oracle(forget, oracles, "log_truth_ratio"):
        return dict.fromkeys(names, problem)
    return dict(
        zip(names, ks_test(forget, forget.values("log_truth_ratio"), oracles.values("log_truth_ratio")), strict=True)
    )
