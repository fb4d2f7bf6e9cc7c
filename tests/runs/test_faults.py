"""Faults during evaluation and tracking."""

import json
from pathlib import Path

import pytest
import torch
from mlflow import MlflowClient

import tiny
from local import steps_of
from processes import free_port
from vestige import InputError
from vestige.backends.torch_backend import TorchBackend


@pytest.fixture
def job(taught):
    return {"model": taught, "data": tiny.COHORT, "benchmarks": {"qa": {"max_new_tokens": 16}}}


def test_running_out_of_memory_halves_the_batch(run_here, job, monkeypatch, tmp_path):
    expected, step = run_here(job | {"store": str(tmp_path / "other")}), TorchBackend.step

    def small_device(backend):
        if backend.batch_size > 8:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return step(backend)

    monkeypatch.setattr(TorchBackend, "step", small_device)
    for key, estimate in run_here(job)["models"]["original"]["metrics"].items():
        assert estimate == pytest.approx(expected["models"]["original"]["metrics"][key], abs=1e-4)


def test_a_torn_part_is_computed_again(run_here, job, store):
    first = run_here(job)
    (part,) = store.glob("rollouts/*/*.parquet")
    part.write_bytes(part.read_bytes()[:-100])
    second = run_here(job)
    assert (steps_of(second)["evaluate/original"]["rows_reused"], second["models"]) == (0, first["models"])


def test_results_outlive_a_tracking_server_that_is_down(run_here, job, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    summary = run_here(job | {"tracking": {"uri": f"http://me:secret@127.0.0.1:{free_port()}"}}, out="out")
    assert summary["mlflow"]["error"] and summary["models"]["original"]["metrics"]
    assert not any(b"secret" in path.read_bytes() for path in Path("out").glob("*.*"))


def test_without_text_mlflow_holds_no_answer_or_subject(run_here, job):
    summary = run_here(job | {"tracking": {"text": False}}, ["data.forget={subjects: [p0003]}"])
    client, run_id = MlflowClient(summary["mlflow"]["uri"]), summary["mlflow"]["run_id"]
    assert [artifact.path for artifact in client.list_artifacts(run_id)] == ["summary.json"]
    assert "p0003" not in json.dumps([client.get_run(run_id).data.params, summary])


def test_a_newer_store_is_refused(run_here, job, store):
    (store / "store.json").write_text('{"format": 2}')
    with pytest.raises(InputError, match="has format 2"):
        run_here(job)
