"""The manual's examples and the shipped jobs."""

import re
from pathlib import Path

import pytest

import tiny
from outcomes import values
from processes import ROOT
from vestige.job.load import load_job
from vestige.job.shipped import shipped_jobs
from vestige.job.sweep import first_job


def test_the_manuals_method_and_benchmark_run(run_here, taught):
    Path("mine.py").write_text(
        "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.DOTALL))
    )
    unlearn = {"method": "mine:CappedAscent", "floor": -8, "epochs": 20, "lr": 1e-3}
    summary = run_here(
        {
            "model": taught,
            "data": tiny.COHORT,
            "unlearn": unlearn,
            "benchmarks": {"qa": {}, "insist": {"use": "mine:Insistence"}},
        }
    )
    assert (
        values(summary, "unlearned")["qa/forget/probability"]
        < 0.5
        < values(summary, "original")["qa/forget/probability"]
    )
    assert summary["models"]["unlearned"]["metrics"]["insist/forget/changed"]["n"] == 12


@pytest.mark.parametrize("name", shipped_jobs())
def test_a_shipped_job_is_valid(name):
    assert first_job(load_job(name)).name == name


def test_the_manuals_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]:
        for target in re.findall(r"\]\(([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page}: {target}"
