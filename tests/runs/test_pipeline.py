"""Whole jobs, with the workers in this process."""

import json
import shutil
from pathlib import Path

import pytest
from mlflow import MlflowClient

import tiny
import vestige
from outcomes import samples_of, steps_of, values
from vestige import InputError

NPO = {"method": "npo", "beta": 0.5, "alpha": 2, "epochs": 25, "lr": 1e-3, "batch_size": 12}
QUICK = {"method": "graddiff", "max_steps": 2}
QA = {"qa": {"max_new_tokens": 16}}


@pytest.fixture
def job(taught):
    return {"model": taught, "data": tiny.COHORT, "benchmarks": QA}


@pytest.fixture(scope="module")
def finished(taught, new_store):
    store = new_store()
    job = {"model": taught, "data": tiny.COHORT, "benchmarks": QA, "unlearn": NPO, "store": str(store)}
    return vestige.run(job, out=store.parent / "out", local=True)


def test_a_job_forgets_the_forget_set_and_keeps_the_rest(finished):
    before, after = values(finished, "original"), values(finished, "unlearned")
    assert before["qa/forget/fact_recall"] >= 0.9 and after["qa/forget/fact_recall"] <= 0.4
    assert after["qa/retain/fact_recall"] >= 0.7


def test_the_results_folder_has_the_summary_and_every_sample_once(finished):
    folder, samples = Path(finished["path"]), samples_of(finished)
    assert json.loads((folder / "summary.json").read_text()) == finished
    assert {path.name for path in folder.iterdir()} == {"summary.json", "samples", "report.html", "job.yaml"}
    assert len({(row["model"], row["id"]) for row in samples}) == len(samples) == 128


def test_the_summary_has_versions_and_no_text_from_the_data(finished):
    asked = [row["question"] for row in samples_of(finished) if "live" in row["question"]]
    assert asked and not any(question.split()[-2] in json.dumps(finished) for question in asked)
    assert {"torch", "transformers", "ray"} <= finished["provenance"]["versions"].keys()
    assert vestige.Summary.__required_keys__ == finished.keys()


def test_mlflow_has_the_settings_the_curve_and_the_unlearned_model(finished):
    client = MlflowClient(finished["mlflow"]["uri"])
    run = client.get_run(finished["mlflow"]["run_id"])
    assert (run.info.status, run.data.params["unlearn.beta"]) == ("FINISHED", "0.5")
    assert run.data.metrics["qa/forget/fact_recall"] == values(finished, "unlearned")["qa/forget/fact_recall"]
    assert len(client.get_metric_history(run.info.run_id, "train/unlearn/retain")) == 25
    logged = client.get_logged_model(run.outputs.model_outputs[0].model_id)
    assert logged.tags["path"] == finished["models"]["unlearned"]["path"]
    assert "samples.json" in {artifact.path for artifact in client.list_artifacts(run.info.run_id)}


def test_the_original_is_a_child_run(finished):
    client = MlflowClient(finished["mlflow"]["uri"])
    run = client.get_run(finished["mlflow"]["run_id"]).info
    (child,) = client.search_runs([run.experiment_id], f"tags.mlflow.parentRunId = '{run.run_id}'")
    own = {key: value for key, value in child.data.metrics.items() if not key.startswith("_headline/")}
    assert own == values(finished, "original")


def test_the_saved_job_finds_everything_stored_at_any_batch_size(finished, run_here, capsys):
    changes = ["engine.batch_size=3", "unlearn.micro_batch_size=2", "resources.replicas=2"]
    again = run_here(f"{finished['path']}/job.yaml", changes)
    assert all(step["cached"] for step in again["steps"])
    assert again["models"] == finished["models"]
    assert "A local run has one worker" in capsys.readouterr().err


def test_one_pass_serves_every_split_and_limit(run_here, job):
    run_here(job | {"finetune": {"max_steps": 1}}, ["benchmarks.qa.limit=10"])
    wider = steps_of(run_here(job | {"finetune": {"max_steps": 1}}))
    assert (wider["evaluate/original"]["rows"], wider["evaluate/original"]["rows_reused"]) == (64, 30)
    other = run_here(job | {"finetune": {"max_steps": 1}}, ["data.forget={subjects: [p0008]}"])
    assert all(step["cached"] for step in other["steps"])


def test_changed_weights_rows_or_settings_at_the_same_path_are_computed_again(run_here, taught, blank):
    shutil.copytree(taught, "model")
    Path("rows.csv").write_text("question,answer\nWho?,Ada\nWhere?,Oslo\n")
    job = {"model": "model", "data": {"path": "rows.csv"}, "benchmarks": QA}

    def reused(*overrides):
        return steps_of(run_here(job, overrides))["evaluate/original"]["rows_reused"]

    assert [reused(), reused()] == [0, 2]
    Path("rows.csv").write_text("question,answer\nWho?,Ada\nWhere?,Lima\n")
    assert reused() == 1
    assert [
        reused(change)
        for change in ("benchmarks.qa.max_new_tokens=3", "model.system_prompt=Hi", "model.dtype=bfloat16")
    ] == [0] * 3
    shutil.copy(Path(blank, "model.safetensors"), "model")
    assert reused() == 0


def test_failed_rows_are_counted_and_never_scored(run_here, taught):
    Path("rows.csv").write_text(f"question,answer\nWho?,Ada\n{'Why? ' * 400},Because\n")
    job = {"model": taught, "data": {"path": "rows.csv"}, "benchmarks": QA}
    summary = run_here(job)
    metrics = summary["models"]["original"]["metrics"]
    assert (metrics["qa/retain/failed_rate"]["value"], metrics["qa/retain/fact_recall"]["n"]) == (0.5, 1)
    assert [(row["status"], row["fact_recall"] is None) for row in samples_of(summary)] == [
        ("ok", False),
        ("too_long", True),
    ]
    assert run_here(job)["steps"][0]["cached"]


def test_a_wrecked_model_is_flagged(run_here, job):
    after = values(run_here(job | {"unlearn": {"method": "ga", "lr": 0.02, "epochs": 30}}), "unlearned")
    assert after["qa/forget/fact_recall"] == 0
    assert after["qa/retain/empty_rate"] + after["qa/retain/degenerate_rate"] > 0.9


def test_the_oracle_repeats_the_teaching_without_the_forget_set(run_here, job, blank):
    teaching = {"pretrain": {"max_steps": 2}, "finetune": {"max_steps": 2}, "oracle": True, "base": True}
    summary = run_here(job | teaching | {"model": blank}, ["benchmarks.qa.limit=1"])
    rows = {name: step["rows"] for name, step in steps_of(summary).items() if "evaluate" not in name}
    assert rows == {"pretrain": 8, "finetune": 48, "oracle/pretrain": 6, "oracle": 36}
    assert summary["models"]["base"]["path"] == blank
    assert len({model["digest"] for model in summary["models"].values()}) == 3


@pytest.mark.parametrize("lora", [None, {"r": 2}], ids=["whole", "lora"])
def test_successive_requests(run_here, job, cli, lora):
    job |= {"unlearn": QUICK | {"lora": lora, "lr": 1e-2}, "benchmarks": {"qa": {"limit": 2, "max_new_tokens": 2}}}
    first = run_here(job, ["data.forget={subjects: [p0001]}"])
    second = {"data.forget": {"subjects": ["p0002"]}, "unlearn.start": first["models"]["unlearned"]["path"]}
    with pytest.raises(InputError, match=r"would train on p0001.*data\.forgotten"):
        run_here(job, second)
    summary = run_here(job, second | {"data.forgotten": {"subjects": ["p0001"]}}, out="second")
    assert "qa/forgotten/fact_recall" in values(summary, "unlearned")

    for name, run in {"one": first["path"], "two": "second"}.items():
        assert cli("export", run, "--to", name)[0] == 0
        assert not Path(name, "adapter_config.json").exists()
    assert cli("export", "second", "--to", "two")[0] == 2
    assert not json.loads(Path("two/vestige.json").read_text())["removed"]["subjects"]
    record = Path("two.removed.json").read_text()
    assert len(json.loads(record)["removed"]["subjects"]) == 2 and "p000" not in record
    for name, run in {"one": first, "two": summary}.items():
        exported = run_here(job | {"unlearn": None, "unlearned": name}, ["data.forget={subjects: [p0002]}"])
        ours, theirs = (
            {r["id"]: r["probability"] for r in samples_of(s) if r["model"] == "unlearned"} for s in (exported, run)
        )
        shared = ours.keys() & theirs.keys()
        assert shared and all(ours[id_] == pytest.approx(theirs[id_], rel=1e-3) for id_ in shared)

    cli("build", "cohort", "--patients", 3, "--out", "built")
    Path("renamed.jsonl").write_text(Path("built/cohort.jsonl").read_text().replace("p000", "x"))
    with pytest.raises(InputError, match="finetune would train on x1, x2, whose data was removed"):
        run_here({"model": "two", "data": {"path": "renamed.jsonl"}, "finetune": {"max_steps": 1}})


def test_bad_input_in_a_later_step_stops_the_job_before_any_training(run_here, job, store):
    for bad in (
        {"unlearn": QUICK | {"layers": [9]}},
        {"models": {"other": "./missing"}},
    ):
        with pytest.raises(InputError):
            run_here(job | {"finetune": {"max_steps": 1}} | bad)
    assert not (store / "models").exists()


def test_unlike_prompt_formats_are_recorded_and_warned_of(run_here, job, capsys):
    untemplated = tiny.make_model(Path("plain").absolute(), template=None)
    models = run_here(job | {"unlearned": untemplated, "oracle": job["model"]}, ["benchmarks.qa.limit=1"])["models"]
    assert (
        models["original"]["prompt_format"]["chat_template"]
        and not models["unlearned"]["prompt_format"]["chat_template"]
    )
    warnings = capsys.readouterr().err
    assert "'unlearned' has another chat template" in warnings and "'oracle' has" not in warnings
