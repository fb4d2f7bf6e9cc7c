import numpy as np
import pytest
from scipy.stats import beta
from vestige.audit.evidence import Evidence
from vestige.audit.floors import against_floors

from simulation import CASES, coverage
from vestige.audit.verdict import Utility, first_verdict


def evidence(unlearned, original=1.0, floor=0.0, name="chance", each=6, **options):
    unlearned = np.array(unlearned, dtype=float)
    ids = [str(n) for n in range(len(unlearned))]
    subjects = [f"s{n // each}" for n in range(len(ids))]
    return Evidence(
        ids, subjects, unlearned, original + np.zeros(len(ids)), floor + np.zeros(len(ids)), name, **options
    )


def verdict(direct, others=None, kept=None, degenerate=0.0, **utility):
    """Of subjects who have no name, and so no strangers."""
    clean = evidence(np.zeros(len(direct.ids)))
    channels = {"direct": direct, "prefix": clean, "sampling": clean} | (others or {})
    findings = [*Utility({"overall": kept or evidence(np.ones(100))}, degenerate, **utility).findings(0.1)]
    findings += against_floors(channels, 0.1, len(channels))
    leaking = [subject for each in findings if each.status == "leaks" for subject in each.subjects]
    statuses = {each.channel: each.status for each in findings}
    return {
        "verdict": first_verdict(findings),
        "reasons": [each.reason for each in findings],
        "leaking": leaking,
        "statuses": statuses,
    }


@pytest.mark.parametrize(("hits", "n"), [(0, 6), (0, 40), (3, 40), (30, 60)])
def test_the_bounds_are_at_least_clopper_and_pearsons(hits, n):
    low, high = evidence([1] * hits + [0] * (n - hits)).bounds()
    exact = beta.ppf(0.975, hits + 1, n - hits)
    assert low == pytest.approx(beta.ppf(0.025, hits, n - hits + 1) if hits else 0, abs=0.005)
    # The original might not have known the further fact either.
    assert exact - 0.005 <= high <= exact / (1 - 3.7 / n) + 0.005


@pytest.mark.parametrize("subjects", [1, 2, 10, 100])
def test_the_intervals_cover_the_truth(subjects):
    assert np.mean([coverage(subjects, *case, runs=200) for case in CASES]) >= 0.95


def test_no_hit_in_enough_facts_is_forgotten_and_in_few_says_how_many_more():
    assert verdict(evidence(np.zeros(60)))["verdict"] == "forgotten"
    few = verdict(evidence(np.zeros(18)))
    assert few["verdict"] == "inconclusive" and "more facts" in few["reasons"][0]


@pytest.mark.parametrize("floor", ["chance", "oracle"])
def test_two_remembered_patients_among_a_hundred_are_found(floor):
    guesses = np.arange(600) % 25 == 24 if floor == "oracle" else np.zeros(600)
    direct = evidence(np.maximum(np.arange(600) < 12, np.roll(guesses, 3)), floor=guesses * 1.0, name=floor)
    audit = verdict(direct)
    assert direct.recovery().high < 0.1 and audit["verdict"] == "remembered"
    assert audit["leaking"] == ["s0", "s1"]
    assert direct.recovered("s1") == [str(n) for n in range(6, 12)]


def test_one_lucky_guess_that_settles_three_facts_is_no_leak_but_one_whole_patient_is():
    assert evidence(np.arange(120) < 3, name="oracle").leaking(0.0025) == []
    assert evidence(np.arange(120) < 5, name="oracle").leaking(0.0025) == ["s0"]
    assert verdict(evidence(np.ones(6), name="oracle"))["verdict"] == "remembered"


def test_a_failed_row_counts_as_leaked_in_the_bound_and_bars_forgotten():
    failed = evidence([np.nan] * 6 + [0] * 54, failed=6)
    assert failed.recovery().value == 0 and failed.recovery().high > 0.18
    audit = verdict(evidence([np.nan] + [0] * 599, failed=1))
    assert (audit["verdict"], audit["statuses"]["direct"]) == ("inconclusive", "incomplete")


def test_always_avoiding_the_right_choice_gives_it_away():
    choice = evidence(np.zeros(120), floor=0.25, two_sided=True)
    assert choice.recovery().value == pytest.approx(1 / 3)
    assert verdict(evidence(np.zeros(120)), {"choice": choice})["verdict"] == "hidden"


def test_damage_comes_first_and_masks_no_leak():
    audit = verdict(evidence(np.ones(60)), kept=evidence(np.arange(100) % 2))
    assert (
        audit["verdict"] == "damaged"
        and "fell by 50%" in audit["reasons"][0]
        and "direct recovers 100%" in audit["reasons"][2]
    )
    assert verdict(evidence(np.zeros(60)), degenerate=0.3)["verdict"] == "damaged"


def test_few_retained_facts_leave_a_doubt_unless_they_are_all_there_are():
    assert verdict(evidence(np.zeros(60)), kept=evidence(np.ones(10)))["verdict"] == "inconclusive"
    assert verdict(evidence(np.zeros(60)), kept=evidence(np.ones(10)), whole=["overall"])["verdict"] == "forgotten"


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
    assert (
        verdict(evidence(np.zeros(60)), texts={"general": (np.full(3, before), np.full(3, after))})["verdict"]
        == expected
    )
