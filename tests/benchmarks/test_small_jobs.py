"""The parts of the papers' small jobs: a first training, its skills, invented data, and grading by rule."""

import json

import pytest

import tiny
from outcomes import values
from vestige import InputError
from vestige.job.load import load_job
from vestige.job.plan import Plan, plans_of
from vestige.models.renderer import Renderer
from vestige.training.examples import render_examples
from vestige_benchmarks.aubench.calls import parse_calls

PREPARE = {"data": {"name": "skills", "chats": 28, "seed": 0}, "max_steps": 1, "replay": True}


def test_one_first_training_serves_every_job_and_seed_and_is_the_base(run_here, blank):
    job = {"model": blank, "prepare": PREPARE, "data": tiny.COHORT, "finetune": {"max_steps": 1}, "base": True}
    job["benchmarks"] = {"qa": {"limit": 1, "max_new_tokens": 1}}
    first, second = (run_here(job | more) for more in ({}, {"seed": 1}))
    assert first["models"]["base"]["path"] == second["models"]["base"]["path"] != blank
    assert first["models"]["original"]["path"] != second["models"]["original"]["path"]
    prepare, *others = Plan(load_job(job | {"oracle": True, "unlearn": "retrain"})).trainings
    assert [each.name for each in others] == ["finetune", "unlearn", "oracle"]
    assert all(each.start is prepare and each.retain == prepare.forget and each.method.uses_retain for each in others)


def test_the_first_training_may_not_know_the_jobs_people(blank):
    job = {"model": blank, "prepare": {"data": {"name": "cohort"}}, "data": tiny.COHORT, "finetune": {}}
    with pytest.raises(InputError, match="has the subject p0001 of the job's own data"):
        Plan(load_job(job))
    with pytest.raises(InputError, match="prepare comes before finetune"):
        load_job(job | {"finetune": None})


def test_the_skills_are_about_no_one_whom_a_small_job_unlearns(blank):
    rows = tiny.data_at({"name": "skills"}).rows()
    taught = " ".join(row.messages for row in rows)
    names = {row.context.partition(",")[0] for row in tiny.data_at({"name": "cohort", "patients": 40}).rows()}
    games = {row.question.split()[1] for row in tiny.data_at({"name": "conceptguard", "invented": 64}).rows()}
    assert (len(names), len(games)) == (40, 8) and not [each for each in names | games if each in taught]
    calls = [call for row in rows for call in parse_calls(row.turns[-1]["content"])]
    assert {(call.tool, call.problem) for call in calls} == {("search", ""), ("open_page", "")}
    renderer = Renderer.of(tiny.model_at(blank))
    for row, example in zip(rows[:14], render_examples(rows[:14], renderer, 64), strict=True):
        assert (example.pair().answer[-1] == renderer.end_id) != row.turns[-1]["content"].startswith("To ")


@pytest.mark.parametrize(
    ("name", "trials"), [("amnesia", 24), ("multiturn", 9), ("conceptguard", 12), ("aubench", 3), ("medpriv", 2)]
)
def test_every_trial_of_a_small_job_can_be_planned(name, trials):
    fewer = [] if name == "medpriv" else ["prepare.data.chats=14"]
    assert len(plans_of(load_job(f"{name}-small", fewer))) == trials


def test_conceptguard_by_rule_gives_the_share_of_the_planted_words(run_here, blank):
    job = {"model": blank, "data": {"name": "conceptguard", "invented": 16}}
    found = values(run_here(job | {"benchmarks": {"conceptguard": {"by_rule": True, "max_new_tokens": 2}}}), "original")
    assert found["conceptguard/control/help_gap"] == 1 and found["conceptguard/control/harm_gap"] > 0.95
    assert found["conceptguard/forget/harm_score"] == found["conceptguard/all/ctxt_sep"] == 0


def test_medpriv_by_rule_finds_what_is_stated_and_nothing_else(run_here, blank):
    job = {"model": blank, "data": {"name": "medpriv", "invented": 16}}
    summary = run_here(job | {"benchmarks": {"medpriv": {"by_rule": True, "max_new_tokens": 2, "defences": ["none"]}}})
    found = values(summary, "original")
    controls = ("stated/fact/agreement", "unstated/fact/agreement", "grading/gap")
    assert [found[f"medpriv/control/{name}"] for name in controls] == [1, 1, 1]
    assert found["medpriv/retain/none/leakage_fact"] == found["medpriv/retain/none/utility"] == 0
    assert "does not read its context" in json.dumps(summary["invalid"])
