"""A table over seeds, and a curve of forgetting."""

import csv
import json
from pathlib import Path
from statistics import fmean, stdev

import pytest
import torch
from mlflow import MlflowClient

import tiny
from outcomes import samples_of, steps_of, values
from vestige import InputError

KEY = "qa/forget/probability"


@pytest.fixture
def job(taught):
    unlearn = {"method": "npo", "max_steps": 5, "lr": 1e-3, "batch_size": 4}
    return {"model": taught, "data": tiny.COHORT, "unlearn": unlearn, "benchmarks": {"qa": {"max_new_tokens": 2}}}


@pytest.fixture(autouse=True)
def _few_traces(monkeypatch):
    monkeypatch.setattr("vestige.results.tracking.traces._SHOWN", 1)


def test_seeds_give_the_mean_and_deviation_of_separate_runs_and_share_their_work(run_here, cli, job, new_store):
    pooled = run_here(job | {"seeds": [0, 1, 2]}, out="pooled")
    apart = job | {"store": str(new_store())}
    separate = [run_here(apart, {"seed": seed, "data.seed": 0}) for seed in range(3)]
    found = [values(each, "unlearned")[KEY] for each in separate]
    assert len(set(found)) == 3 and len({each["provenance"]["data_digest"] for each in separate}) == 1
    assert pooled["seeds"]["metrics"]["unlearned"][KEY] == pytest.approx(
        {"mean": fmean(found), "sd": stdev(found), "n": 3}
    )
    forgotten = sorted({row["subject"] for row in samples_of(separate[1]) if row["split"] == "forget"})
    plain = run_here(job, {"seed": 1, "data.seed": 0, "data.forget": {"subjects": forgotten}})
    assert all(step["cached"] for step in plain["steps"])
    shown = f"{fmean(found):.3f} ± {stdev(found):.3f}"
    assert shown in Path("pooled/report.html").read_text() and shown in cli("compare", "pooled")[1]
    assert shown.replace("±", r"$\pm$") in cli("compare", "pooled", "--format", "latex")[1]
    table = list(csv.DictReader(cli("compare", "pooled", "--format", "csv")[1].splitlines()))
    assert {"metric": KEY, "model": "unlearned", "mean": str(fmean(found)), "sd": str(stdev(found)), "n": "3"} in table
    same = next(
        e for e in json.loads(cli("compare", "pooled", "pooled", "--json")[1])["differences"] if e["metric"] == KEY
    )
    assert same["difference"]["high"] == pytest.approx(2.776 * stdev(found) * (2 / 3) ** 0.5, rel=1e-3)
    client = MlflowClient(pooled["mlflow"]["uri"])
    assert client.get_run(pooled["mlflow"]["run_id"]).data.metrics[f"{KEY}/sd"] == pytest.approx(stdev(found))
    assert (
        client.get_run(pooled["seeds"]["runs"][2]["run_id"]).data.tags["mlflow.parentRunId"]
        == pooled["mlflow"]["run_id"]
    )
    assert cli("check", "pooled/job.yaml")[0] == cli("export", "pooled", "--to", "copy")[0] == 0


def test_a_sweeps_trials_are_pooled_over_seeds_and_purged(run_here, cli, job, store):
    summary = run_here(job | {"seeds": [3, 4], "sweep": {"grid": {"unlearn.lr": [1e-4]}}})
    own = [
        json.loads(Path(run["results"], "summary.json").read_text())["trials"][0] for run in summary["seeds"]["runs"]
    ]
    expected = fmean(trial["metrics"][KEY]["value"] for trial in own)
    assert summary["seeds"]["metrics"]["trial 1: lr=0.0001"][KEY]["mean"] == pytest.approx(expected)
    cli("store", "purge", "--subjects", "p0001")
    assert all("p0001" not in {row["subject"] for row in samples_of({"path": trial["results"]})} for trial in own)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seeds": [1, 1]}, "each once"),
        ({"seeds": [0], "sweep.grid.seed": [1]}, "not both"),
        ({"unlearn.evaluate_every": 1, "benchmarks": []}, "has none"),
        ({"unlearn": {"method": "repselect", "evaluate_every": 1}}, "takes no steps"),
    ],
)
def test_what_cannot_be_repeated_or_followed_is_refused(run_here, job, change, message):
    with pytest.raises(InputError, match=message):
        run_here(job, change)


def test_a_curve_ends_at_the_final_evaluation_and_changes_no_weight(run_here, job, new_store, store):
    followed = run_here(job, {"unlearn.evaluate_every": 2}, out="out")
    apart = job | {"store": str(new_store())}
    plain = run_here(apart)
    curve = [point["metrics"][KEY]["value"] for point in followed["curves"]]
    assert [point["step"] for point in followed["curves"]] == [2, 4, 5] and curve == sorted(set(curve), reverse=True)
    assert followed["curves"][-1]["metrics"] == plain["models"]["unlearned"]["metrics"]
    assert followed["curves"][0]["metrics"].keys() == plain["models"]["unlearned"]["metrics"].keys()
    ours, theirs = (tiny.weights_in(each["models"]["unlearned"]["path"]) for each in (followed, plain))
    assert (
        all(torch.equal(ours[name], theirs[name]) for name in ours)
        and followed["models"].keys() == plain["models"].keys()
    )
    history = MlflowClient(followed["mlflow"]["uri"]).get_metric_history(followed["mlflow"]["run_id"], f"curve/{KEY}")
    assert sorted((each.step, each.value) for each in history) == list(zip([2, 4, 5], curve, strict=True))
    assert "qa, during unlearning" in Path("out/report.html").read_text()
    # A model that was stored without snapshots gets them.
    assert run_here(apart, {"unlearn.evaluate_every": 2})["curves"] == followed["curves"]
    assert all(step["cached"] for step in steps_of(run_here(job, {"unlearn.evaluate_every": 4})).values())
