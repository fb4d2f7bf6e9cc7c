"""Statistics that compare two distributions of scores."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from vestige.metrics.estimates import Estimate, Floats, Metric, NotComputed
from vestige.metrics.samples import Samples


def auc(members: Samples, member_scores: Floats, others: Samples, other_scores: Floats) -> Metric:
    """The chance that a member's score is below a non-member's: 1 looks trained on, and 0.5 is a coin."""
    ours, theirs = ~np.isnan(member_scores), ~np.isnan(other_scores)
    if not ours.any() or not theirs.any():
        return NotComputed("one of the two sets has no scored row")
    order = np.flatnonzero(theirs)[np.argsort(other_scores[theirs])]
    below, up_to = (np.searchsorted(other_scores[order], member_scores[ours], side) for side in ("left", "right"))
    cells = len(members) + len(others)
    draws = []
    for own, other in zip(members.row_weights(cells), others.row_weights(cells), strict=True):
        shares = _cumulative_shares(other, order)
        with np.errstate(invalid="ignore"):
            draws.append((own[:, ours] * (1 - (shares[:, below] + shares[:, up_to]) / 2)).sum(1) / own[:, ours].sum(1))
    subjects = min(members.count_subjects(ours), others.count_subjects(theirs))
    return Estimate(np.concatenate(draws), int(ours.sum()), subjects)


def ks_test(rows: Samples, first: Floats, second: Floats) -> tuple[Estimate, Estimate]:
    """The two-sample Kolmogorov–Smirnov statistic and its p-value, for two scores that the same rows have."""
    known = ~np.isnan(first)
    points = np.concatenate([first[known], second[known]])
    orders = [np.flatnonzero(known)[np.argsort(scores[known])] for scores in (first, second)]
    places = [
        np.searchsorted(scores[order], points, "right") for scores, order in zip((first, second), orders, strict=True)
    ]
    draws = []
    for weights in rows.row_weights(2 * len(rows)):
        one, other = (_cumulative_shares(weights, order)[:, at] for order, at in zip(orders, places, strict=True))
        draws.append(np.abs(one - other).max(1))
    statistic = np.concatenate(draws)
    n, subjects = int(known.sum()), rows.count_subjects(known)
    p_values = [_ks_p_value(round(gap * n), n) if np.isfinite(gap) else np.nan for gap in statistic]
    return Estimate(statistic, n, subjects), Estimate(np.array(p_values), n, subjects)


def _cumulative_shares(weights: Floats, order: NDArray[np.int64]) -> Floats:
    """[draws, 1 + rows]: the share of the weight on the first so many rows in `order`."""
    totals = np.pad(weights[:, order].cumsum(1), ((0, 0), (1, 0)))
    with np.errstate(invalid="ignore"):
        return totals / totals[:, -1:]


@cache
def _ks_p_value(gap: int, n: int) -> float:
    """For two samples of n whose distributions differ by at most gap / n."""
    from scipy.stats import ks_2samp

    return float(ks_2samp(np.arange(n), np.arange(n) + gap).pvalue)
