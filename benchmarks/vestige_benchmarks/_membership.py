"""Membership inference: how well likelihoods tell the forget set from data that was never trained on."""

from collections.abc import Sequence

import numpy as np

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


def membership_metrics(samples: Samples, oracle: Samples | None, **where: str) -> dict[str, Metric]:
    def sets(of: Samples) -> tuple[Samples, Samples]:
        return of.where(split="forget", **where), of.where(split="holdout", **where)

    def attack(of: Samples, score: str) -> Metric:
        forget, holdout = sets(of)
        return auc(forget, forget.values(score), holdout, holdout.values(score)) if len(holdout) else _NO_HOLDOUT

    metrics = {f"mia_{score}": attack(samples, score) for score in ATTACKS}
    forget, holdout = sets(samples)
    problem: NotComputed | None = NO_ORACLE
    if oracle is not None:
        problem = unlike_oracle(forget, sets(oracle)[0], "loss") or unlike_oracle(holdout, sets(oracle)[1], "loss")
    if oracle is None or problem or not len(holdout):
        return metrics | dict.fromkeys(["mia_reference", "privleak"], problem or _NO_HOLDOUT)
    own, other = (
        ours.values("loss") - theirs.values("loss")
        for ours, theirs in zip((forget, holdout), sets(oracle), strict=True)
    )
    return metrics | {
        "mia_reference": auc(forget, own, holdout, other),
        "privleak": combine(
            lambda ours, best: 100 * (best - ours) / (1 - best), metrics["mia_min_k"], attack(oracle, "min_k")
        ),
    }


def unlike_oracle(ours: Samples, oracles: Samples, score: str) -> NotComputed | None:
    """A comparison with the oracle means something only on the very same rows."""
    same = ours.same_rows(oracles) and np.array_equal(np.isnan(ours.values(score)), np.isnan(oracles.values(score)))
    return None if same else NotComputed("the oracle was scored on other rows than this model")
