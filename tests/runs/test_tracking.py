"""What MLflow shows of a run while it works, and afterwards."""

import pytest
from mlflow import MlflowClient

import tiny
import vestige
from outcomes import losses_of
from vestige.results.tracking.runs import TrackedRun

NPO = {"method": "npo", "max_steps": 2, "lr": 1e-3}
QA = {"qa": {"max_new_tokens": 4, "limit": 2}}


@pytest.fixture(scope="module")
def swept(taught, blank, new_store):
    """Two models at two rates. With it comes the state of each trial's run at the trial's last step."""
    job = {"model": taught, "data": tiny.COHORT, "finetune": {"max_steps": 1}, "unlearn": NPO, "benchmarks": QA}
    sweep = {"grid": {"model.path": [taught, blank], "unlearn.lr": [1e-4, 1e-2]}}
    seen, log_point = [], TrackedRun.log_point

    def look(run, step, point):
        log_point(run, step, point)
        if (step, point["step"]) == ("unlearn", 2):
            seen.append((run.connection.client.get_run(run.id).info.status, len(losses_of(run.connection.uri, run.id))))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TrackedRun, "log_point", look)
        summary = vestige.run(job | {"sweep": sweep, "store": str(new_store())}, local=True)
    client = MlflowClient(summary["mlflow"]["uri"])
    return summary, client, client.get_run(summary["mlflow"]["run_id"]), seen


def test_a_trials_run_is_open_and_has_losses_while_it_trains(swept):
    assert [status for status, _ in swept[3]] == ["RUNNING"] * 4 and all(points for _, points in swept[3])


def test_each_run_has_its_own_name_and_curve_and_the_parent_no_swept_value(swept):
    _, client, parent, _ = swept
    runs = client.search_runs([parent.info.experiment_id])
    assert len({run.info.run_name for run in runs}) == len(runs) == 7
    assert {run.info.status for run in runs} == {"FINISHED"} and "unlearn.lr" not in parent.data.params
    curves = [client.get_metric_history(run.info.run_id, "train/finetune/loss") for run in runs]
    assert sorted(map(len, curves)) == [0] * 5 + [1] * 2


def test_a_trial_has_its_data_its_parent_and_its_headlines_first(swept):
    summary, client, parent, _ = swept
    models = client.search_logged_models([parent.info.experiment_id])
    assert len({model.name for model in models}) == len(models) == 8
    for trial in summary["trials"]:
        run = client.get_run(trial["run_id"])
        model = client.get_logged_model(run.outputs.model_outputs[0].model_id)
        start = client.get_logged_model(model.tags["parent_model_id"])
        assert (model.tags["path"], float(model.params["lr"])) == (trial["path"], trial["params"]["unlearn.lr"])
        assert client.get_logged_model(start.tags["parent_model_id"]).tags["path"] == trial["params"]["model.path"]
        assert [each.model_id for each in run.inputs.model_inputs] == [start.model_id]
        assert [each.dataset.digest for each in run.inputs.dataset_inputs] == [summary["provenance"]["data_digest"]]
        assert min(run.data.metrics).startswith("_headline/qa/")


def test_a_model_can_be_registered_with_its_mlmodel_file(swept, monkeypatch):
    from mlflow.models import Model

    summary, client, parent, _ = swept
    # The registry looks the model up through MLflow's global client.
    monkeypatch.setenv("MLFLOW_TRACKING_URI", summary["mlflow"]["uri"])
    model = client.search_logged_models([parent.info.experiment_id])[0]
    client.create_registered_model("served")
    version = client.create_model_version("served", model.artifact_location, model_id=model.model_id)
    described = Model.load(version.source.removeprefix("file://"))
    assert (described.model_id, described.metadata) == (model.model_id, {"mlflow.model.isExternal": True})


def test_a_sweep_drops_every_checkpoint_but_the_bests_and_marks_their_models(run_here, taught, store):
    job = {"model": taught, "base": taught, "data": tiny.COHORT, "unlearn": {"method": "task_vector", "max_steps": 1}}
    audit = {"channels": ["direct", "relearning"], "relearn": {"max_steps": 1}, "max_new_tokens": 12, "retain_limit": 2}
    summary = run_here(job | {"audit": audit, "sweep": {"grid": {"unlearn.lr": [1e-6, 1e-5]}, "keep": 1}})
    (kept,) = (trial["path"] for trial in summary["trials"] if trial["path"])
    client = MlflowClient(summary["mlflow"]["uri"])
    models = client.search_logged_models([client.get_run(summary["mlflow"]["run_id"]).info.experiment_id])
    of_trials = [each for each in models if "unlearn" in each.tags.get("step", "")]
    assert len(of_trials) >= 6 and {each.tags["path"] for each in of_trials if each.status == "READY"} == {kept}
    assert {str(path) for path in (store / "models").iterdir()} & {each.tags["path"] for each in of_trials} == {kept}


def test_a_report_that_fails_ends_the_run_as_failed(run_here, taught, store, monkeypatch):
    monkeypatch.setattr("vestige.results.publishing.write_report", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        run_here({"name": "broken", "model": taught, "data": tiny.COHORT, "benchmarks": QA})
    client = MlflowClient(f"sqlite:///{store}/mlflow/mlflow.db")
    assert [run.info.status for run in client.search_runs([client.get_experiment_by_name("broken").experiment_id])] == [
        "FAILED"
    ]
