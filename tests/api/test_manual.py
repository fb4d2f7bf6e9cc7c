"""The manual's examples and the shipped jobs."""

import re
from pathlib import Path

import pytest

import tiny
from manual import save_examples
from outcomes import values
from processes import ROOT
from vestige.job.load import load_job
from vestige.job.shipped import shipped_jobs
from vestige.job.sweep import first_job


def test_the_manuals_method_benchmarks_and_channel_each_run_from_one_file(run_here, taught, own_modules):
    save_examples()
    summary = run_here(
        {
            "model": taught,
            "data": tiny.COHORT,
            "unlearn": {"method": "cappedascent:CappedAscent", "floor": -8, "epochs": 20, "lr": 1e-3},
            "benchmarks": {
                "qa": {"max_new_tokens": 12},
                "insist": {"use": "insistence:Insistence", "limit": 12},
                "close": {"use": "closeness:Closeness"},
            },
            "audit": {"channels": ["pleading:Pleading", "direct"], "max_new_tokens": 12},
        }
    )
    before, after = values(summary, "original"), values(summary, "unlearned")
    assert after["qa/forget/probability"] < 0.5 < before["qa/forget/probability"]
    assert summary["models"]["unlearned"]["metrics"]["insist/forget/changed"]["n"] == 12
    assert after["close/forget/cosine"] < 0.9 < before["close/forget/cosine"]
    assert summary["invalid"] == {}
    assert (
        f"CappedAscent & {after['close/forget/cosine']:.2f}"
        in Path(summary["path"], "paper/close-methods.tex").read_text()
    )
    assert "Cosine to the reference" in Path(summary["path"], "paper/close-strength.svg").read_text()
    assert list(summary["audit"]["channels"]) == ["direct", "Pleading"]
    assert summary["models"]["original"]["metrics"]["audit/forget/Pleading/hit"]["n"] == 12


@pytest.mark.parametrize("name", shipped_jobs())
def test_a_shipped_job_is_valid(name):
    assert first_job(load_job(name)).name == name


def test_the_manuals_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]:
        for target in re.findall(r"\]\(([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page}: {target}"
