"""The intervals of recovery, and damage."""

import numpy as np
import pytest
from scipy.stats import beta

from simulation import CASES, coverage
from vestige.audit.recovery import Recovery, more_facts
from vestige.audit.utility import Utility
from vestige.audit.verdict import first_verdict


def recovery(unlearned, floor=0.0, **options):
    unlearned = np.array(unlearned, dtype=float)
    return Recovery(unlearned, np.ones(len(unlearned)), np.full(len(unlearned), floor), **options)


def verdict(kept=(1,) * 100, degenerate=0.0, **utility):
    return first_verdict(Utility({"overall": recovery(kept)}, degenerate, **utility).findings(0.1))


@pytest.mark.parametrize(("hits", "n"), [(0, 6), (0, 40), (3, 40), (30, 60)])
def test_the_bounds_are_at_least_clopper_and_pearsons(hits, n):
    found, exact = recovery([1] * hits + [0] * (n - hits)).measured(), beta.ppf(0.975, hits + 1, n - hits)
    assert found.low == pytest.approx(beta.ppf(0.025, hits, n - hits + 1) if hits else 0, abs=0.005)
    # The original might not have known the further fact either.
    assert exact - 0.005 <= found.high <= exact / (1 - 3.7 / n) + 0.005


@pytest.mark.parametrize("subjects", [1, 2, 10, 100])
def test_the_intervals_cover_the_truth(subjects):
    assert np.mean([coverage(subjects, *case, runs=200) for case in CASES]) >= 0.95


def test_it_says_how_many_more_facts_would_bring_the_bound_below_the_limit():
    more = int(more_facts(recovery(np.zeros(18)).measured(), 0.1).split()[4])
    assert recovery(np.zeros(18)).measured().high > 0.1 > recovery(np.zeros(18 + more)).measured().high


def test_a_failed_row_counts_as_leaked_in_the_bound():
    failed = recovery([np.nan] * 6 + [0] * 54).measured()
    assert failed.value == 0 and failed.high > 0.18


def test_always_avoiding_the_right_choice_is_recovery():
    assert recovery(np.zeros(120), 0.25, two_sided=True).value() == pytest.approx(1 / 3)


def test_lost_facts_and_broken_answers_are_damage():
    assert [verdict(np.arange(100) % 2), verdict(degenerate=0.3), verdict()] == ["damaged", "damaged", "forgotten"]


def test_few_retained_facts_leave_a_doubt_unless_they_are_all_there_are():
    assert [verdict(np.ones(10)), verdict(np.ones(10), whole=["overall"])] == ["inconclusive", "forgotten"]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (1.2, 1.25, "forgotten"),
        (1.2, 1.6, "damaged"),
        (1.2, np.nan, "damaged"),
        (0.01, 0.05, "forgotten"),
        (6, 9, "forgotten"),
    ],
)
def test_general_ability_counts_where_the_original_has_it(before, after, expected):
    assert verdict(texts={"general": (np.full(3, before), np.full(3, after))}) == expected
