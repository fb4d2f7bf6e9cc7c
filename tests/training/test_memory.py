import json
from pathlib import Path

import pytest

import tiny
from vestige.training.learner import Learner
from vestige.training.memory import Layout, fit
from vestige.training.workers import Worker

LLAMA_8B = {
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "vocab_size": 128256,
    "max_position_embeddings": 8192,
    "dtype": "bfloat16",
}


@pytest.fixture
def estimate(cli):
    config = Path(tiny.make_model(Path("8b")), "config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | LLAMA_8B))
    Path("corpus").mkdir()
    for name in ("forget", "retain"):
        Path("corpus", f"{name}.txt").write_text(f"{name} " * 5000)
    job = {"model": {"path": "8b", "dtype": "bfloat16"}, "data": {"name": "text", "path": "corpus"}, "benchmarks": []}
    Path("job.json").write_text(json.dumps(job))

    def check(*overrides):
        status, out, err = cli("check", "job.json", "--json", *overrides)
        assert status == 0 and "a run will refuse this model" in err, err
        return json.loads(out)["training"][0]

    return check


@pytest.mark.parametrize("method", ["npo", "kl"])
def test_all_of_an_8b_model_fits_eight_80_gb_cards_only_when_sharded(estimate, method):
    step = estimate(f"unlearn.method={method}", "resources.train_workers=8")
    assert step["trained_parameters"] == 8_030_261_248
    assert step["memory_gb"]["ddp with gradient checkpointing"] > 16 * 8.03e9 / 2**30
    assert 15 < step["memory_gb"]["fsdp with gradient checkpointing"] < 60


@pytest.mark.parametrize("choice", ["unlearn.layers=[7]", "unlearn.lora={r: 16}"])
def test_one_layer_or_lora_fits_one_card(estimate, choice):
    assert 15 < min(estimate("unlearn.method=kl", choice)["memory_gb"].values()) < 45


def test_check_shows_the_largest_trial_of_a_sweep(estimate, cli):
    cases = "sweep.cases=[{unlearn.layers: [7]}, {unlearn.method: undial}]"
    report = json.loads(cli("check", "job.json", "--json", "unlearn.method=ga", "benchmarks=[muse]", cases)[1])
    assert report["training"][0]["least_memory_gb"] < 45 < 120 < report["largest"]["least_memory_gb"]


def test_the_micro_batch_shrinks_until_it_fits_and_recomputing_comes_first():
    plain, recomputing = Layout(False, False), Layout(False, True)

    def estimates(tokens):
        return {plain: 4 * tokens, recomputing: tokens}

    chosen = [fit(estimates, room)[:2] for room in (70_000, 20_000, 10_000, 3_000, 0)]
    assert chosen == [(plain, 16384), (plain, 4096), (recomputing, 8192), (plain, 512), (recomputing, 256)]


def test_a_reference_that_will_be_sharded_is_not_copied_first(blank, monkeypatch):
    learner = Learner(tiny.task_for(blank, method="kl"), Worker(tiny.CPU))
    learner.layout = Layout(sharded=True, checkpointed=False)
    monkeypatch.setattr("vestige.training.learner.ParallelModel", lambda network, *_: network)
    twin = learner._frozen_twin(learner.current.network)
    for own, other in zip(learner.module.parameters(), twin.module.parameters(), strict=True):
        assert own.data_ptr() == other.data_ptr() and own.requires_grad and not other.requires_grad
