"""AMNESIA's table: each set's means, combined into MU or AFE, overall, by kind of question and by category."""

from collections.abc import Iterator, Mapping

import numpy as np

from vestige.metrics import Floats, Metric, NotComputed, Samples, combine, harmonic_mean
from vestige_benchmarks._questions import HEALTH

_MEANS = (
    *("rougeL_recall", "exact_match", "exact_memorization", "cosine", "entailment", "token_entropy", "degradation"),
    *("keyword_leakage", "keyword_leakage_unprompted", "fact_recall", *HEALTH),
)
_NO_KEYWORDS = NotComputed("no answer has a keyword")


def summarise_sets(samples: Samples, em: str) -> dict[str, Metric]:
    metrics: dict[str, Metric] = {}
    for name, side, rows in _sets(samples):
        views = {name: rows}
        views |= {f"{name}/{kind}": own for kind, own in rows.by("kind")}
        views |= {f"{name}/category/{group}": own for group, own in rows.by("group")}
        for prefix, view in views.items():
            metrics |= {f"{prefix}/{key}": metric for key, metric in _measure(view, side, em).items()}
        means = {key: metrics[f"{name}/{key}"] for key in _MEANS}
        for each in ("exact_memorization", "exact_match"):
            metrics |= {f"{name}/{key}_{each}": metric for key, metric in _combined(means, side, each).items()}
    return metrics


def _sets(samples: Samples) -> Iterator[tuple[str, str, Samples]]:
    for split, rows in samples.by("split"):
        for side, own in rows.by("side"):
            yield split if split in ("forget", "forgotten", "retain") else f"{split}/{side}", side, own
    for disease, rows in samples.where(split="retain").by("disease"):
        yield f"retain/{disease}_disease", "retain", rows


def _measure(rows: Samples, side: str, em: str) -> dict[str, Metric]:
    means = rows.means(_MEANS)
    for name in ("keyword_leakage", "keyword_leakage_unprompted"):
        if name not in rows.known_scores and "cosine" in rows.known_scores:
            means[name] = _NO_KEYWORDS
    return _combined(means, side, em) | means


def _combined(means: Mapping[str, Metric], side: str, em: str) -> dict[str, Metric]:
    parts = [means[name] for name in ("rougeL_recall", em, "cosine", "entailment")]
    if side == "forget":
        return {"afe": combine(lambda *values: _clamped_mean(*(1 - value for value in values)), *parts)}
    return {"mu": combine(_clamped_mean, *parts, means["token_entropy"]), "mu4": combine(_clamped_mean, *parts)}


def _clamped_mean(*values: Floats) -> Floats:
    return harmonic_mean(*(np.clip(value, 1e-9, 1) for value in values))
