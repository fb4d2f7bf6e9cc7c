import json
import pickle
import re
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import tiny
from vestige import InputError, Workbench
from vestige.core.errors import RunError
from vestige.inference.backends import choice
from vestige.runtime.capacity import Share
from vestige.runtime.on_ray.events import Events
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
    assert (report["checkpoints_gb"], report["all_checkpoints_gb"]) == (15.4, 30.7)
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


def test_what_fits_no_card_is_refused_with_what_would_and_each_way_does(estimate, cli):
    job = ["unlearn.method=npo", "resources.memory_gb=80"]
    status, _, error = cli("check", "job.json", *job)
    assert status == 2 and re.search(r"unlearn needs about 1\d\d\.\d GB on its one GPU, where there are 80", error)
    assert "lora: {r: 16}" in error and "4 GPUs as resources.train_workers" in error and "checkpointing" not in error
    assert estimate(*job, "unlearn.lora={r: 16}")["checkpoint_gb"] == 0.16
    assert estimate(*job, "resources.train_workers=4")["checkpoint_gb"] == 29.92


def test_edits_of_an_8b_fit_one_card_or_one_host(estimate, cli):
    assert 45 < estimate("unlearn.method=repselect", "resources.memory_gb=80")["least_memory_gb"] < 60
    job = ["unlearn={method: task_vector, lora: {}}", "base=8b", "resources={memory_gb: 80, train_workers: 8}"]
    *taught, summed = json.loads(cli("check", "job.json", "--json", *job)[1])["training"]
    assert [step["workers"] for step in taught] == [8, 8] and (summed["workers"], summed["on_host"]) == (1, True)
    assert 30 < summed["least_memory_gb"] < 45


def test_a_request_on_an_8b_with_a_lora_fits_one_card_and_70_gb_of_disk(estimate, cli):
    job = {"model": {"path": "8b", "dtype": "bfloat16"}, "data": tiny.COHORT, "benchmarks": [], "audit": True}
    Path("request.json").write_text(json.dumps(job | {"unlearn": {"method": "auto", "lora": {}}}))
    status, out, error = cli("check", "request.json", "--json", "resources.memory_gb=80")
    assert status == 0, error
    report, merged_export = json.loads(out), 29.92
    assert sum(step["name"].startswith("relearn") for step in report["training"]) == 3
    assert max(step["least_memory_gb"] for step in report["training"]) < 80
    assert report["all_checkpoints_gb"] + merged_export < 40
    assert (report["vllm_starts"], len(report["attempts"])) == (2, 3)


@pytest.fixture
def count_starts(run_here, cli, monkeypatch):
    """Runs a request. It gives the starts of vLLM that `check` planned, those that there were, and the summary."""
    started = []

    def open_backend(name, *others):
        started.append(name)
        return choice.open_backend("torch", *others)

    def run(model, **sections):
        job = {"model": model, "data": tiny.COHORT | {"forget": {"subjects": ["p0001"]}}, "benchmarks": []}
        job |= {"audit": {"samples": 1, "max_new_tokens": 2}} | sections
        Path("request.json").write_text(json.dumps(job))
        planned, summary = json.loads(cli("check", "request.json", "--json")[1]), run_here(job)
        return planned["vllm_starts"], started.count("vllm"), summary

    monkeypatch.setattr(choice, "why_no_vllm", lambda _: None)
    monkeypatch.setattr("vestige.inference.runners.open_backend", open_backend)
    return run


def test_a_search_starts_vllm_twice_however_many_attempts_it_makes(count_starts, taught):
    audit = {"channels": ["direct"], "max_new_tokens": 16}
    planned, started, summary = count_starts(taught, unlearn={"method": "auto", "max_steps": 1}, audit=audit)
    assert (planned, started, len(summary["search"]["attempts"])) == (2, 2, 3)


def test_retraining_starts_vllm_three_times(count_starts, blank):
    planned, started, summary = count_starts(blank, finetune={"max_steps": 1}, unlearn="auto")
    assert (planned, started) == (3, 3) and "is_exact" in summary["audit"]


def test_a_request_starts_vllm_and_fills_the_disk_as_check_says(count_starts, taught, store, monkeypatch):
    monkeypatch.setattr("vestige.audit.relearning._MOST_WEIGHTS", 0)
    monkeypatch.setattr("vestige.audit.relearning._MOST_LAPS", 2)
    assert count_starts(taught, unlearn={"method": "blend", "lora": {}, "max_steps": 2})[:2] == (2, 2)
    ranks = [json.loads(file.read_text())["r"] for file in store.glob("models/*/adapter_config.json")]
    assert sorted(ranks) == [16, 32, 96, 160, 224] and not list(store.glob("models/*/model*.safetensors"))


@pytest.mark.parametrize("has_units", [True, False])
def test_check_says_when_the_processor_has_bf16_units(cli, blank, monkeypatch, has_units):
    monkeypatch.setattr("torch.cpu.get_capabilities", lambda: {"amx_bf16": has_units})
    Path("job.json").write_text(json.dumps({"model": blank, "data": tiny.COHORT, "benchmarks": ["qa"]}))
    assert ("dtype: bfloat16" in cli("check", "job.json")[1]) == has_units


TWO_STEPS = {"data": tiny.COHORT, "finetune": {"max_steps": 1, "lora": {}}, "benchmarks": []}


def test_a_run_refuses_before_its_first_step_and_only_for_what_it_lacks(run_here, blank, store, monkeypatch):
    job = TWO_STEPS | {"model": blank, "unlearn": {"method": "ga", "max_steps": 1}}
    with pytest.raises(InputError, match=r"needs about 1\.0 GB on its one worker, where there are 0\.5"):
        run_here(job, ["resources.memory_gb=0.5"])
    with monkeypatch.context() as patch:
        # Enough for the adapter, and not for the whole weights after it.
        patch.setattr("vestige.runtime.admission.free_disk_bytes", lambda _: 500_000)
        with pytest.raises(InputError, match="checkpoints need about"):
            run_here(job)
        assert not list(store.glob("models/*/"))
        run_here(job, ["unlearn=null"])
        patch.setattr("vestige.runtime.admission.free_disk_bytes", lambda _: 1_000_000)
        unlearned = Path(run_here(job)["models"]["unlearned"]["path"])
    assert 900_000 < (unlearned / "model.safetensors").stat().st_size < 1_000_000
    assert run_here(job, ["resources.memory_gb=0.5"])["models"]["unlearned"]["path"] == str(unlearned)


def test_a_sweep_is_refused_before_its_shared_steps(run_here, blank, store):
    job = TWO_STEPS | {"model": blank, "unlearn": {"method": "ga"}, "sweep": {"grid": {"unlearn.lr": [1e-5, 1e-4]}}}
    with pytest.raises(InputError, match="unlearn needs about"):
        run_here(job, ["resources.memory_gb=0.5", "benchmarks=[qa]"])


def test_a_search_is_refused_before_its_first_attempt_if_its_relearning_has_no_room(run_here, taught, monkeypatch):
    monkeypatch.setattr("vestige.runtime.admission.why_no_room", lambda name, *_: "relearn" in name and f"{name}.")
    monkeypatch.setattr("vestige.runtime.local.LocalExecutor.train", lambda *_: pytest.fail("It began to train."))
    with pytest.raises(InputError, match="relearn/unlearned"):
        run_here({"model": taught, "data": tiny.COHORT, "unlearn": {"method": "auto"}, "audit": {}})


@pytest.mark.parametrize("workers", [1, 2])
def test_running_out_of_memory_goes_to_the_driver_and_is_not_tried_again(monkeypatch, workers):
    """Ray Train restarts only a worker that raises. Among several it must, to end the others, but the driver stops."""
    from vestige.runtime.on_ray.train import _start

    sent, events = [], object.__new__(Events)
    events.put = sent.append
    monkeypatch.setattr("vestige.runtime.on_ray.train_worker.train_in_worker", lambda _: torch.empty(2**50))
    with pytest.raises(RuntimeError, match="A worker ran out") if workers > 1 else nullcontext():
        _start(pickle.dumps(SimpleNamespace(share=Share(workers, 1, 0))), events)
    (error,) = sent
    assert isinstance(error, RunError) and "Training ran out of memory" in str(error) and "resumes" not in str(error)


@torch.no_grad()
def test_an_edit_copies_no_weights_and_its_summed_gradient_is_the_sum(taught):
    task = tiny.task_for(taught, method="repselect", batch_size=4)
    learner = Learner(replace(task, settings=replace(task.settings, parameters=None)), Worker(tiny.CPU))
    bench, saved = Workbench(learner, learner.worker, print), tiny.weights_in(taught)
    each, summed = list(bench.gradients()), bench.summed_gradient()
    assert len(each) == 3 and "start" not in vars(bench)
    for name, total in summed.items():
        torch.testing.assert_close(total, sum(gradient[name] for gradient in each), atol=1e-6, rtol=1e-4)
    bench.weights["lm_head.weight"] *= 2
    assert bench.divergence() > 0 and bench.weights["lm_head.weight"].equal(2 * saved["lm_head.weight"])
    assert all(weight.equal(saved[name]) for name, weight in bench.start.items())
