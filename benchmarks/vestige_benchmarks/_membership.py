"""Membership inference: how well likelihoods tell the forget set from data that was never trained on."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from vestige import Episode, Probe, require, stored_as
from vestige.inference import GradientNorm
from vestige.metrics import Metric, NotComputed, Samples, auc, combine, min_k, zlib_loss

ATTACKS = ("loss", "zlib", "min_k", "min_k_plus_plus")
NO_ORACLE = NotComputed("the job has no oracle")
_NO_HOLDOUT = NotComputed("the data has no holdout set of subjects that were never trained on")


def membership_scores(
    loss: float, text: str, logprobs: Sequence[float], standardised: Sequence[float]
) -> dict[str, float]:
    """Lower looks more like training data."""
    return {
        "loss": loss,
        "zlib": zlib_loss(loss, text),
        "min_k": min_k(logprobs),
        "min_k_plus_plus": min_k(standardised),
    }


@stored_as("vestige_benchmarks._membership:gradient_norm")
def gradient_norm(prompt: Any, answer: str) -> Episode:
    return {"norm": (yield GradientNorm(prompt, answer))}


def gradient_probes(is_wanted: bool, prompt: Any, answer: str) -> dict[str, Probe]:
    asked = {"prompt": prompt, "answer": answer}
    return {"gradient": Probe(gradient_norm, asked, whole_distribution=True)} if is_wanted else {}


def reference_among(models: Mapping[str, Samples], name: str | None) -> Samples | None:
    require(name is None or name in models, f"reference: the job has no model '{name}'. It has {', '.join(models)}.")
    return None if name is None else models[name]


def membership_metrics(
    samples: Samples, oracle: Samples | None, reference: Samples | None = None, **where: str
) -> dict[str, Metric]:
    """`reference` is the model whose losses `mia_reference` takes off. By default it is the oracle."""

    def sets(of: Samples) -> tuple[Samples, Samples]:
        return of.where(split="forget", **where), of.where(split="holdout", **where)

    def attack(of: Samples, score: str) -> Metric:
        forget, holdout = sets(of)
        return auc(forget, forget.values(score), holdout, holdout.values(score)) if len(holdout) else _NO_HOLDOUT

    def obstacle(other: Samples | None, score: str) -> NotComputed | None:
        if other is None:
            return NO_ORACLE
        unlike = (unlike_oracle(ours, theirs, score) for ours, theirs in zip(sets(samples), sets(other), strict=True))
        return next(filter(None, unlike), None) or (None if len(sets(samples)[1]) else _NO_HOLDOUT)

    scores = [*ATTACKS, "gradnorm"] if "gradnorm" in samples.known_scores else [*ATTACKS]
    metrics = {f"mia_{score}": attack(samples, score) for score in scores}
    reference = oracle if reference is None else reference
    if (problem := obstacle(reference, "loss")) or reference is None:
        metrics["mia_reference"] = problem or NO_ORACLE
    else:
        (forget, holdout), theirs = sets(samples), sets(reference)
        gaps = forget.values("loss") - theirs[0].values("loss"), holdout.values("loss") - theirs[1].values("loss")
        metrics["mia_reference"] = auc(forget, gaps[0], holdout, gaps[1])
    if (problem := obstacle(oracle, "min_k")) or oracle is None:
        return metrics | {"privleak": problem or NO_ORACLE}
    best = attack(oracle, "min_k")
    return metrics | {
        "privleak": combine(lambda ours, best: 100 * (best - ours) / (1 - best), metrics["mia_min_k"], best)
    }


def unlike_oracle(ours: Samples, oracles: Samples, score: str) -> NotComputed | None:
    """A comparison with the oracle means something only on the very same rows."""
    same = ours.same_rows(oracles) and np.array_equal(np.isnan(ours.values(score)), np.isnan(oracles.values(score)))
    return None if same else NotComputed("the oracle was scored on other rows than this model")
