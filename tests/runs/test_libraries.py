"""What real clusters, hubs and GPUs need, as far as it shows on a CPU."""

import os
import subprocess
import sys
from dataclasses import dataclass

import pytest
import yaml
from huggingface_hub import constants
from transformers import LlamaConfig

from manual import ROOT
from vestige import Probe
from vestige.core.errors import RunError
from vestige.data import Published
from vestige.inference.episodes import Outcome
from vestige.inference.rollouts import Rollouts
from vestige.models import files
from vestige.models.sizes import cache_bytes_a_token, plan_serving
from vestige.runtime.chunk_worker import ChunkWorker
from vestige.runtime.chunks import Backlog
from vestige.runtime.on_ray.train_worker import interface_of
from vestige.store.paths import StorePath
from vestige_benchmarks._questions import ask

GB = 2**30


def test_a_32b_judge_gets_most_of_an_80_gb_card_and_a_70b_is_refused():
    shape = LlamaConfig(
        hidden_size=5120,
        num_hidden_layers=64,
        num_attention_heads=64,
        num_key_value_heads=8,
        head_dim=128,
        vocab_size=151936,
    )
    large, small, too_large = (plan_serving(shape, size * GB, 2, 1, 78 * GB, 79 * GB) for size in (61, 15, 131))
    assert (large.share * 79 - 61 - 3) * GB / cache_bytes_a_token(shape, 2) > 25_000
    assert small.tokens == 16384 > large.tokens and too_large is None
    assert small.share == 0.95


def test_a_hub_models_folder_is_not_trusted_for_being_there(monkeypatch, tmp_path):
    (half := tmp_path / "abc").mkdir()
    monkeypatch.setattr(
        "huggingface_hub.snapshot_download", lambda *_, **__: (half / "model.safetensors").touch() or half
    )
    assert (files.ModelFiles(str(half), "some/model", "abc").folder / "model.safetensors").exists()


def test_a_cached_data_set_is_found_offline(monkeypatch, tmp_path):
    home, commit = tmp_path / "datasets--some--data", "a" * 40
    (home / "snapshots" / commit / "raw").mkdir(parents=True)
    (home / "snapshots" / commit / "raw" / "forget.json").write_text("[]")
    (home / "refs").mkdir()
    (home / "refs" / "main").write_text(commit)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert [path.read_text() for path in Published("some/data").require("raw/forget.*")] == ["[]"]


def test_a_node_drops_the_copies_that_it_used_longest_ago(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("VESTIGE_CACHE_GB", str(250 / GB))
    models = StorePath.of("s3://bucket/store/models")
    for name, age in {"oldest": 9000, "old": 8000, "later": 7000, "in-use": 0}.items():
        (models / name).path.mkdir(parents=True)
        (models / name / "weights").path.write_bytes(bytes(100))
        os.utime((models / name).path, (0, (models / name).path.stat().st_mtime - age))
    (models / "new")._make_room()
    assert sorted(path.name for path in models.path.iterdir() if path.is_dir()) == ["in-use", "later"]


def test_gloo_is_given_the_interface_of_the_nodes_address():
    assert (interface_of("127.0.0.1"), interface_of("192.0.2.99")) == ("lo", None)


@dataclass(frozen=True)
class Hungry:
    key: str = "hungry"
    backend: str = "vllm"

    def load(self, gpus, batch_size):
        if batch_size > 64:
            raise RuntimeError("CUDA out of memory")
        return lambda probes: ((probe, Outcome("ok", {"batch": batch_size})) for probe in probes)


def test_vllm_is_tried_again_at_half_in_a_new_process(tmp_path):
    class Failing(Hungry):
        def load(self, gpus, batch_size):
            return lambda probes: Hungry().load(gpus, batch_size)(probes)

    def worker(restart):
        return ChunkWorker(1, 256, lambda _: None, restart)

    backlog, probe = (
        Backlog(Failing(), StorePath.of(tmp_path / "out"), StorePath.of(tmp_path)),
        Probe(ask, {"question": "?"}),
    )
    backlog.add(probe, ["a"])
    (chunk,) = backlog.chunks(1)
    with pytest.raises(RunError, match=r"engine\.batch_size=128"):
        worker(None).answer(chunk)
    for _ in range(2):
        with pytest.raises(SystemExit):
            worker(sys.exit).answer(chunk)
    worker(sys.exit).answer(chunk)
    assert Rollouts(StorePath.of(tmp_path / "out"))[probe.key].record == {"batch": 64}


def test_mlflow_on_kubernetes_ignores_the_port_of_its_service():
    from mlflow.cli import server

    documents = yaml.safe_load_all((ROOT / "cluster" / "kuberay.yaml").read_text())
    (pod,) = (each["spec"]["template"]["spec"] for each in documents if each["kind"] == "Deployment")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_PORT", "tcp://10.0.0.1:5000")
        assert server.make_context("server", pod["containers"][0]["command"][2:]).params["port"] == 5000


def test_the_gpu_benchmark_runs_with_torch_and_transformers_alone():
    others = "lazy_loader psutil pyarrow cloudpickle scipy nltk ray mlflow pydantic peft rapidfuzz".split()
    script = ROOT / "tests" / "speed" / "gpu.py"
    code = f"import sys, runpy; sys.modules.update(dict.fromkeys({others})); runpy.run_path('{script}', run_name='__main__')"
    done = subprocess.run([sys.executable, "-c", code, "--tiny"], capture_output=True, text=True)
    assert done.returncode == 0 and done.stdout.count("times as fast") == 3, done.stderr[-2000:]
