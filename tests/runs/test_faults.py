"""Faults during evaluation and tracking."""

import errno
import json
import os
import queue
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from mlflow import MlflowClient

import tiny
from outcomes import samples_of, steps_of
from processes import ROOT, VESTIGE, answers, free_port, running, wait_for
from vestige import InputError
from vestige.core.errors import DISK_FULL
from vestige.inference.backends.torch_backend import TorchBackend
from vestige.runtime.chunk_worker import ChunkWorker
from vestige.runtime.chunks import Chunk
from vestige.runtime.on_ray.events import Events
from vestige.store.paths import StorePath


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


def test_a_full_disk_is_a_clear_error_and_a_rerun_finishes(run_here, job, cli, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    Path("job.json").write_text(json.dumps(job))
    with monkeypatch.context() as patch:
        patch.setattr("vestige.inference.rollouts.write_table", full)
        status, _, errors = cli("run", "--local", "job.json", "--out", "out")
        assert status == 1 and "disk is full" in errors and not Path("out/summary.json").exists()
        events = queue.Queue()
        assert not Events.attempt(events, full) and "disk is full" in str(events.get())
    assert len(samples_of(run_here(job))) == 64


def test_a_node_that_does_not_see_the_store_says_so(tmp_path):
    chunk = Chunk(None, StorePath.of(tmp_path / "elsewhere" / "chunk"), 1, StorePath.of(tmp_path))
    with pytest.raises(InputError, match=r"does not see .*every node mounts"):
        ChunkWorker(False, None, print).answer(chunk)


def test_two_jobs_at_once_train_one_model_once(run_here, job, store):
    job |= {"unlearn": {"method": "npo", "epochs": 20}, "benchmarks": []}
    run_here(job | {"unlearn": {"method": "npo", "max_steps": 1}})
    with ThreadPoolExecutor() as pool:
        both = list(pool.map(run_here, [job, job]))
    assert sorted(steps_of(summary)["unlearn"]["cached"] for summary in both) == [False, True]
    assert both[0]["models"] == both[1]["models"] and not any("error" in summary["mlflow"] for summary in both)


def test_results_are_logged_later_without_ray_once_the_server_is_back(run_here, job, monkeypatch, tmp_path):
    port = free_port()
    job |= {"tracking": {"uri": f"http://127.0.0.1:{port}"}}
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    assert run_here(job)["mlflow"]["error"]
    monkeypatch.setattr(
        "vestige.runtime.on_ray.cluster.Cluster.capacity", property(lambda _: pytest.fail("Ray was started"))
    )
    path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    with running(
        [ROOT / "cluster" / "mlflow.sh", tmp_path / "store" / "mlflow", port],
        env=os.environ | path,
        stderr=subprocess.DEVNULL,
    ):
        wait_for(lambda: answers(f"http://127.0.0.1:{port}/health"))
        logged = run_here(job)["mlflow"]
        client = MlflowClient(logged["uri"])
        assert client.get_run(logged["run_id"]).data.metrics["qa/retain/fact_recall"] > 0.9
        assert [artifact.path for artifact in client.list_artifacts(logged["run_id"])] == ["summary.json"]


@pytest.mark.skipif(
    subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode, reason="needs the right to mount"
)
def test_a_disk_that_fills_while_progress_is_saved_stops_the_job_at_once(job, store):
    Path("job.json").write_text(
        json.dumps(job | {"unlearn": {"method": "npo", "checkpoint_steps": 1, "max_steps": 3, "epochs": 3}})
    )
    (store / "scratch").mkdir()
    small = ["unshare", "--mount", "sh", "-c", f'mount -t tmpfs -o size=600k none {store}/scratch && exec "$@"', "sh"]
    done = subprocess.run([*small, *VESTIGE, "run", "--local", "job.json"], capture_output=True, text=True)
    assert (
        done.returncode == 1
        and done.stderr.splitlines()[-1] == f"Error: {DISK_FULL}"
        and "Traceback" not in done.stderr
    )


def test_a_worker_without_progress_is_ended_and_one_that_is_slow_is_not():
    code = (
        "import os, signal, time\nfrom vestige.core.watchdog import beat, watched\n"
        "with watched(1):\n    beat()\ntime.sleep(1.2)\n"
        "with watched(1):\n    for _ in range(30): beat(); time.sleep(0.05)\n"
        "    print('slow', flush=True); beat(); os.kill(os.getpid(), signal.SIGSTOP)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=60)
    assert (done.stdout, done.returncode) == ("slow\n", -9)
