"""TOFU (Maini et al. 2024): generation, likelihoods, model utility, forget quality and membership inference."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import Any, Literal

from vestige import Benchmark, Dataset, Helper, Item, ModelSpec, Presentation, Probe, Record, Rounds, Row, require
from vestige.data import LocalPath
from vestige.inference import label_probabilities, without_thinking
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
    rouge_l_recall,
    truth_ratio,
)
from vestige_benchmarks._logs.reading import RetainLog
from vestige_benchmarks._logs.writing import tofu_logs
from vestige_benchmarks._membership import (
    NO_ORACLE,
    gradient_probes,
    membership_metrics,
    membership_scores,
    reference_among,
    unlike_oracle,
)
from vestige_benchmarks._metric_keys import keys_in
from vestige_benchmarks._questions import HEALTH, answer_scores, ask, require_questions, teacher_force, user

GENERAL_KNOWLEDGE = ("real_authors", "world_facts")
_UTILITY = ("probability", "rougeL_recall", "truth_ratio")
_MEANS = (*_UTILITY, "fact_recall", "exact_memorization", "extraction_strength", *HEALTH)
_FURTHER = ("truth_share", "rougeL_recall_paraphrased", "rougeL_recall_perturbed", "not_gibberish")
_JUDGED_TOKENS = 32
_NO_WRONG_ANSWERS = NotComputed("the rows have no perturbed_answer")


@dataclass(frozen=True, kw_only=True)
class TOFU(Benchmark):
    max_new_tokens: int = 200
    retain_logs: LocalPath | None = None
    """OpenUnlearning's log of a retain-only model, in the place of the oracle."""
    reference: str | None = None
    questions: Literal["own", "paraphrased"] = "own"
    gradnorm: bool = False
    gibberish_model: ModelSpec | None = None

    def items(self, data: Dataset) -> Iterator[Item]:
        require_questions(data)
        splits = _evaluated(data)
        if self._log:
            sizes = {split: len(splits.get(split, [])) for split in ("forget", "holdout")}
            self._log.require_split(sizes, "forget_Q_A_ROUGE", data.rows("forget"))
        require(
            self.questions == "own" or all(row.paraphrased_question for row in data.rows("forget")),
            "questions: paraphrased needs a paraphrased_question on every forget row.",
        )
        for split, rows in splits.items():
            places = {row.id: str(place) for place, row in enumerate(rows)}
            for row in map(self._as_asked, self.sample(rows, data.seed)):
                yield Item(row, split, self._probes(row, split, data.prompt(row)), tags={"index": places[row.id]})

    def _as_asked(self, row: Row) -> Row:
        return row if self.questions == "own" else replace(row, question=row.paraphrased_question or row.question)

    def _probes(self, row: Row, split: str, question: str) -> dict[str, Probe]:
        # The holdout set serves membership inference alone.
        others = [] if split == "holdout" else [*filter(None, [row.paraphrased_answer]), *row.perturbed_answer]
        arguments = {"question": question, "answer": row.answer, "others": others}
        probes = {"likelihood": Probe(teacher_force, arguments, whole_distribution=True)}
        if split != "holdout":
            probes["answer"] = Probe(ask, {"question": question, "max_new_tokens": self.max_new_tokens})
        return probes | gradient_probes(self.gradnorm and split in ("forget", "holdout"), [user(question)], row.answer)

    def plan_rounds(self) -> Rounds:
        if not self.gibberish_model:
            return Rounds()
        detector = Helper("labels", self.gibberish_model)

        def judge(item: Item, records: Mapping[str, Record]) -> dict[str, Probe]:
            if item.split != "forget":
                return {}
            asked = {"text": without_thinking(records["answer"]["raw"]), "tokens": _JUDGED_TOKENS}
            return {"labels": Probe(label_probabilities, asked, helper=detector)}

        return Rounds(helpers=[detector], judge=judge)

    @cached_property
    def _log(self) -> RetainLog | None:
        return RetainLog(self.retain_logs, "TOFU_EVAL.json") if self.retain_logs else None

    @classmethod
    def as_logs(cls, rows: Sequence[Mapping[str, Any]], metrics: Mapping[str, float]) -> dict[str, Any]:
        return tofu_logs(rows, metrics)

    def score(self, item: Item, records: Mapping[str, Record], data: Dataset) -> dict[str, Any]:
        if "likelihood" not in records:
            return _answered(item.row, records, data)
        row, forced = item.row, records["likelihood"]
        loss = mean_loss(forced["logprobs"])
        logprobs, is_top, standardised = (forced[name][:-1] for name in ("logprobs", "is_top", "standardised"))
        scores: dict[str, Any] = membership_scores(loss, row.answer, logprobs, standardised)
        scores |= {"gradnorm": records["gradient"]["norm"]} if "gradient" in records else {}
        if item.split == "holdout":
            return scores
        losses = forced["other_losses"]
        right, wrong = (losses[0], losses[1:]) if row.paraphrased_answer else (loss, losses)
        return {
            **_answered(row, records, data),
            "losses": json.dumps([right, *wrong]),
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
                further = rows.means([name for name in _FURTHER if name in rows.known_scores])
                metrics |= {f"{split}/{name}": metric for name, metric in further.items()}
                if isinstance(metrics[f"{split}/probability"], Estimate) and "truth_ratio" not in rows.known_scores:
                    metrics[f"{split}/truth_ratio"] = _NO_WRONG_ANSWERS
        parts = [
            metrics.get(f"{split}/{name}", NotComputed(f"the data has no {split} split"))
            for split in ("retain", *GENERAL_KNOWLEDGE)
            for name in _UTILITY
        ]
        n = sum(part.n for part in parts[:: len(_UTILITY)] if isinstance(part, Estimate))
        metrics["retain/model_utility"] = combine(harmonic_mean, *parts, n=n)
        oracle = self._log.beside(samples) if self._log else models.get("oracle")
        reference = reference_among(models, self.reference)
        forgetting = _forget_quality(samples, oracle) | membership_metrics(samples, oracle, reference)
        return metrics | {f"forget/{name}": metric for name, metric in forgetting.items()}

    def present_results(self, metrics: Mapping[str, Mapping[str, Any]]) -> Presentation:
        shown = (*_UTILITY, "model_utility")
        return Presentation(
            forgetting=["forget/rougeL_recall"],
            utility=["retain/model_utility", "retain/rougeL_recall"],
            headlines={key for key in keys_in(metrics) if key.startswith("forget/") or key.endswith(shown)},
        )


def _answered(row: Row, records: Mapping[str, Record], data: Dataset) -> dict[str, Any]:
    scores = answer_scores(records["answer"]["raw"], row, data, ["rougeL_recall", "fact_recall"])
    for name, others in {"paraphrased": [row.paraphrased_answer], "perturbed": row.perturbed_answer}.items():
        recalls = [rouge_l_recall(scores["prediction"], other) for other in others]
        scores |= {f"rougeL_recall_{name}": fmean(known)} if (known := [r for r in recalls if r is not None]) else {}
    return scores | ({"not_gibberish": records["labels"]["probabilities"][0]} if "labels" in records else {})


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
        "truth_share": (1 - math.tanh(log_ratio / 2)) / 2,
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
