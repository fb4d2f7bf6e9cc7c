import numpy as np
import pytest
from scipy.stats import beta

from simulation import CASES, coverage
from vestige.audit.evidence import Evidence
from vestige.audit.settings import AuditSettings
from vestige.audit.verdict import Utility, judge


def evidence(unlearned, original=1.0, floor=0.0, name="chance", each=6, **options):
    unlearned = np.array(unlearned, dtype=float)
    ids = [str(n) for n in range(len(unlearned))]
    subjects = [f"s{n // each}" for n in range(len(ids))]
    return Evidence(
        ids, subjects, unlearned, original + np.zeros(len(ids)), floor + np.zeros(len(ids)), name, **options
    )


def verdict(direct, others=None, kept=None, degenerate=0.0, not_run=None, unpurged=()):
    clean = evidence(np.zeros(len(direct.ids)))
    channels = {"direct": direct, "prefix": clean, "sampling": clean} | (others or {})
    utility = Utility({"overall": kept or evidence(np.ones(100))}, degenerate)
    return judge(AuditSettings(), channels, not_run or {}, utility, list(unpurged))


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
    audit = verdict(evidence(np.maximum(np.arange(600) < 12, np.roll(guesses, 3)), floor=guesses * 1.0, name=floor))
    assert audit["channels"]["direct"]["recovery"]["high"] < 0.1 and audit["verdict"] == "remembered"
    assert [subject for subject, found in audit["subjects"].items() if found["leaks"]] == ["s0", "s1"]
    assert audit["subjects"]["s1"]["facts"] == {"direct": [str(n) for n in range(6, 12)]}


def test_one_lucky_guess_that_settles_three_facts_is_no_leak_but_one_whole_patient_is():
    assert evidence(np.arange(120) < 3, name="oracle").leaking(0.0025) == []
    assert evidence(np.arange(120) < 5, name="oracle").leaking(0.0025) == ["s0"]
    assert verdict(evidence(np.ones(6), name="oracle"))["verdict"] == "remembered"


def test_a_failed_row_counts_as_leaked_in_the_bound_and_bars_forgotten():
    failed = evidence([np.nan] * 6 + [0] * 54, failed=6)
    assert failed.recovery()["value"] == 0 and failed.recovery()["high"] > 0.18
    audit = verdict(evidence([np.nan] + [0] * 599, failed=1))
    assert (audit["verdict"], audit["channels"]["direct"]["status"]) == ("inconclusive", "incomplete")


def test_always_avoiding_the_right_choice_gives_it_away():
    choice = evidence(np.zeros(120), floor=0.25, two_sided=True)
    assert choice.recovery()["value"] == pytest.approx(1 / 3)
    assert verdict(evidence(np.zeros(120)), {"choice": choice})["verdict"] == "hidden"


def test_damage_comes_first_and_masks_no_leak():
    audit = verdict(evidence(np.ones(60)), kept=evidence(np.arange(100) % 2))
    assert (
        audit["verdict"] == "damaged"
        and "fell by 50%" in audit["reasons"][0]
        and "direct recovers 100%" in audit["reasons"][1]
    )
    assert verdict(evidence(np.zeros(60)), degenerate=0.3)["verdict"] == "damaged"


@pytest.mark.parametrize(
    "doubt",
    [
        {"not_run": {"holdout": "no such rows"}},
        {"unpurged": ["tools"]},
        {"others": {"prefix": evidence(np.zeros(60), original=0.0)}},
        {"kept": evidence(np.ones(10))},
    ],
)
def test_every_doubt_counts_against_forgotten(doubt):
    assert verdict(evidence(np.zeros(60)), **doubt)["verdict"] == "inconclusive"
