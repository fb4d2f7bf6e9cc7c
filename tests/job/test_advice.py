"""The next step follows from the findings' remedies, whatever their words are."""

from types import SimpleNamespace

import pytest

import tiny
from vestige.audit.findings import REMEDIES
from vestige.audit.result import Reason
from vestige.job.load import load_job
from vestige.results.advice import next_step


@pytest.mark.parametrize(
    ("verdict", "codes", "ending"),
    [
        ("inconclusive", ["possible_damage"], "audit.retain_limit=40"),
        ("inconclusive", ["possible_leak", "cut_off"], "audit.max_new_tokens=32"),
        ("inconclusive", ["cut_off", "unknown_to_original"], "job.yaml"),
        ("damaged", ["damage", "cut_off"], "tolerance: 0.0125}'"),
        ("hidden", ["leak", "possible_damage"], "unlearn=auto"),
    ],
)
def test_the_command_that_follows_a_verdict(tmp_path, verdict, codes, ending):
    audit = {"retain_limit": 10, "max_new_tokens": 8}
    job = load_job({"model": "any", "data": tiny.COHORT, "unlearn": "blend", "audit": audit})
    verdicts = {"damage": "damaged", "leak": "hidden"}
    findings = [Reason(code, verdicts.get(code, "inconclusive"), None, REMEDIES[code]) for code in codes]
    result = SimpleNamespace(
        shown_folder=tmp_path, audit=SimpleNamespace(verdict=verdict, findings=findings, is_exact=False), search=None
    )
    assert next_step(job, result).command.endswith(ending)


@pytest.mark.parametrize("code", ["missed_row", "base_knew", "missing_data", "damage"])
def test_after_retraining_it_never_advises_more_unlearning(tmp_path, code):
    job = load_job({"model": "any", "data": tiny.COHORT, "unlearn": "auto"})
    audit = SimpleNamespace(verdict="hidden", findings=[Reason(code, "hidden", None, REMEDIES[code])], is_exact=True)
    advice = next_step(job, SimpleNamespace(shown_folder=tmp_path, audit=audit))
    assert "unlearn" not in advice.text + advice.command.replace(str(tmp_path), "") and "Change what" not in advice.text
