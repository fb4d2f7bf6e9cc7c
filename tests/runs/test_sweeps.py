"""Sweeps, comparisons and the store's upkeep, with the trials in this process."""

import json
import os
import re
from pathlib import Path

import pytest
from mlflow import MlflowClient

import tiny
import vestige
from outcomes import samples_of, steps_of
from vestige import InputError
from vestige.results.tables import as_csv, as_latex, as_markdown

NPO = {"method": "npo", "beta": 0.5, "alpha": 2, "epochs": 25, "lr": 1e-3, "batch_size": 12}
QA = {"qa": {"max_new_tokens": 12}}
CASES = [
    {"unlearn.lr": 1e-6},
    {"unlearn.method": "ga", "unlearn.lr": 0.02},
    {"unlearn.method": "ga", "unlearn.lr": 1e30},
]


@pytest.fixture
def job(taught):
    return {"model": taught, "data": tiny.COHORT, "unlearn": NPO, "benchmarks": QA}


@pytest.fixture(scope="module")
def first(taught, new_store):
    job = {"model": taught, "data": tiny.COHORT, "unlearn": NPO, "benchmarks": QA, "store": str(new_store())}
    return vestige.run(job | {"sweep": {"cases": CASES, "max_utility_loss": 1}}, local=True)


@pytest.fixture(scope="module")
def grown(first):
    return vestige.run(f"{first['path']}/job.yaml", {"sweep.cases": [*CASES[:2], {}]}, local=True)


def test_a_collapsed_trial_is_never_the_best_and_a_failed_one_says_why(first):
    assert [(t["status"], t["collapsed"]) for t in first["trials"]] == [("ok", False), ("ok", True), ("failed", False)]
    assert first["trials"][1]["metrics"]["qa/forget/fact_recall"]["value"] == 0 and first["sweep"]["best"] == 0
    assert "not finite" in first["trials"][2]["error"]


def test_a_grown_sweep_runs_only_its_new_trial(grown):
    assert [trial["cached"] for trial in grown["trials"]] == [True, True, False] and grown["sweep"]["best"] == 2
    own = json.loads(Path(grown["path"], "trials/003/summary.json").read_text())
    assert steps_of(grown)["evaluate/original"]["cached"] and steps_of(own)["evaluate/original"]["cached"]


def test_a_trial_equals_the_same_job_alone(grown, run_here, job):
    assert grown["trials"][2]["metrics"] == run_here(job)["models"]["unlearned"]["metrics"]


def test_trials_are_child_runs_with_the_originals_metric_keys(grown):
    client = MlflowClient(grown["mlflow"]["uri"])
    parent = client.get_run(grown["mlflow"]["run_id"]).info
    children = client.search_runs([parent.experiment_id], f"tags.mlflow.parentRunId = '{parent.run_id}'")
    runs = {run.info.run_name: run.data for run in children}
    assert runs.keys() == {"original", "lr=1e-06", "ga lr=0.02", "as given"}
    assert all(run.metrics.keys() >= runs["original"].metrics.keys() for run in runs.values())
    assert (runs["ga lr=0.02"].params["unlearn.lr"], runs["as given"].tags["best"]) == ("0.02", "True")


def test_compare_gives_the_paired_difference_of_two_trials(grown, cli):
    folders = [grown["trials"][n]["results"] for n in (0, 2)]
    status, output, warnings = cli("compare", *folders, "--json")
    found = {entry["metric"]: entry["difference"] for entry in json.loads(output)["differences"]}
    before, after = (grown["trials"][n]["metrics"]["qa/retain/probability"]["value"] for n in (0, 2))
    assert (status, warnings) == (0, "") and found["qa/retain/probability"]["value"] == pytest.approx(after - before)
    assert found["qa/retain/probability"]["low"] < after - before < found["qa/retain/probability"]["high"]
    assert cli("compare", *folders, "--format", "latex")[1].startswith("\\begin{tabular}")


def test_a_whole_sweep_can_be_exported_and_shown_but_not_compared(grown, cli):
    status, output, _ = cli("compare", grown["path"], "--format", "latex")
    assert status == 0 and re.search(r"^2 & ga lr=0.02 & 0.000 & .* & collapsed ", output, re.MULTILINE)
    assert cli("export", grown["path"], "--to", "best")[0] == 0
    assert cli("compare", grown["path"], grown["path"])[0] == 2


def test_compare_warns_of_unlike_data_and_prompts(run_here, job, cli):
    run_here(job | {"unlearn": None}, out="a")
    run_here(job | {"unlearn": None}, ["model.system_prompt=Hi", "data.patients=9"], out="b")
    status, _, warnings = cli("compare", "a", "b")
    assert status == 0 and "different data" in warnings and "different prompt formats" in warnings


def test_screening_keeps_only_the_best_checkpoint(run_here, job, store):
    sweep = {
        "grid": {"unlearn.lr": [1e-6, 1e-3, 3e-6]},
        "screen": {"limit": 6, "finalists": 1},
        "keep": 1,
        "max_utility_loss": 0.5,
    }
    summary = run_here(job | {"sweep": sweep})
    sizes = [(t["status"], t["metrics"]["qa/retain/fact_recall"]["n"], bool(t["path"])) for t in summary["trials"]]
    assert sizes == [("screened", 6, False), ("ok", 36, True), ("screened", 6, False)]
    assert [str(path) for path in (store / "models").iterdir()] == [summary["trials"][1]["path"]]
    assert all(trial["cached"] for trial in run_here(job | {"sweep": sweep})["trials"])


def test_a_search_on_worst_case_recovery_stays_within_its_budget_and_resumes(run_here, job):
    sweep = {"search": {"unlearn.lr": {"low": 1e-5, "high": 3e-3, "log": True}}, "budget": 5}
    job |= {"sweep": sweep, "benchmarks": [], "audit": {"channels": ["direct", "prefix"], "max_new_tokens": 12}}
    first, again = (run_here(job, ["unlearn.epochs=8"]) for _ in range(2))
    assert len(first["trials"]) == 5 and [t["params"] for t in again["trials"] if t["cached"]] == [
        t["params"] for t in first["trials"]
    ]
    left = {
        n: t["metrics"]["audit/forget/worst_recovery"]["value"]
        for n, t in enumerate(first["trials"])
        if t["audit"]["verdict"] != "damaged"
    }
    assert left[first["sweep"]["best"]] == min(left.values())


def test_an_unknown_metric_or_a_bad_trial_stops_the_sweep_before_any_unlearning(run_here, job, store):
    for sweep in ({"grid": {"seed": [0]}, "minimize": "qa/forget/recall"}, {"grid": {"unlearn.layers": [[0], [9]]}}):
        with pytest.raises(InputError):
            run_here(job | {"sweep": sweep})
    assert not (store / "models").exists()


def test_a_sweep_deletes_none_of_the_users_files(run_here, job):
    Path("trials/001").mkdir(parents=True)
    Path("trials/001/notes.txt").write_text("mine")
    with pytest.raises(InputError, match=r"would replace .*notes.txt"):
        run_here(job | {"sweep": {"grid": {"seed": [0]}}}, out=".")
    assert Path("trials/001/notes.txt").exists()


def test_a_trial_with_failed_rows_is_tried_again(run_here, job, monkeypatch):
    job |= {"unlearn": NPO | {"epochs": 1}, "sweep": {"grid": {"seed": [0]}}}
    run_here(job | {"unlearn": None, "sweep": None})
    with monkeypatch.context() as patch:
        patch.setattr("vestige.models.renderer.Renderer.prompt", lambda *_: 1 / 0)
        first = run_here(job)
    assert first["trials"][0]["collapsed"] and first["sweep"]["best"] is None
    assert run_here(job)["trials"][0]["metrics"]["qa/forget/failed_rate"]["value"] == 0


def test_list_prune_and_purge(run_here, job, cli, store):
    job |= {"finetune": {"max_steps": 1}, "unlearn": NPO | {"epochs": 1, "lora": {"r": 2}}}
    summary = run_here(job | {"benchmarks": {"multiturn": {"conditions": ["structural"], "limit": 6}}})
    assert [c["step"] for c in json.loads(cli("store", "list", "--json")[1])["checkpoints"]] == ["finetune", "unlearn"]
    assert "finetune" in cli("store", "list")[1]

    asked = next(row for row in samples_of(summary) if row["other_subjects"] and row["split"] == "forget")
    bystander = json.loads(asked["other_subjects"])[0]
    report = json.loads(cli("store", "purge", "--subjects", f"{bystander},nobody", "--json")[1])
    assert report["not_found"] == ["nobody"] and [c["step"] for c in report["checkpoints"]] == ["finetune", "unlearn"]
    left = samples_of(summary)
    assert left and not any(bystander in f"{row['subject']}{row['other_subjects']}" for row in left)

    finetuned = Path(summary["models"]["original"]["path"])
    dead = store / "scratch" / f"run-{'0' * 32}"
    dead.mkdir()
    for path in finetuned.iterdir():
        os.utime(path, (0, 0))
    assert json.loads(cli("store", "prune", "--older-than", 5, "--json")[1])["removed"] == [str(dead)]
    assert cli("store", "prune", "--older-than", 0)[0] == 0
    assert not finetuned.exists() and Path(summary["path"], "summary.json").exists()


def test_tables_are_safe_in_every_format():
    rows = [["a_b", "n"], ["=1+1|<b>", -0.5]]
    assert as_csv(rows) == "a_b,n\r\n'=1+1|<b>,-0.5\r\n"
    assert as_markdown(rows).endswith("| =1+1\\|\\<b\\> | -0.5 |\n")
    assert "a\\_b & n \\\\\n" in as_latex(rows) and "\\textless{}b" in as_latex(rows)
