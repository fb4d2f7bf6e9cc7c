"""Two real processes, under DDP and FSDP2, against one."""

import json
import os
import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import tiny
from tiny import assert_same_update, task_for, train_here
from vestige.job.load import load_job
from vestige.job.plan import Plan
from vestige.store.paths import StorePath
from vestige.training.loop import train
from vestige.training.preflight import prepare
from vestige.training.workers import Worker

# With 9 forget rows at batch 8, the last step leaves one worker with nothing.
SHORT = {"epochs": 2, "batch_size": 8, "lr": 1e-3}
CASES = {
    "graddiff": {"method": "graddiff", "micro_batch_size": 3},
    "npo": {"method": "npo", "gradient_checkpointing": True},
    "kl": {"method": "kl"},
    "dpo": {"method": "dpo", "layers": [1]},
    "pdu": {"method": "pdu"},
    "rmu": {"method": "rmu", "steer_layer": 1},
    "rmu_nll": {"method": "rmu", "steer_layer": 1, "retain_loss": "nll"},
    "lora": {"method": "kl", "lora": {"r": 4}},
    "bf16": {"method": "npo", "dtype": "bfloat16"},
    "repselect": {"method": "repselect", "components": 4},
    "twinned": {"method": "graddiff"},
    "resumed": {"method": "npo", "checkpoint_steps": 2},
}


def die_at_step_3(point):
    if point["step"] == 3:
        raise KeyboardInterrupt


def work(folder, rank):
    torch.set_num_threads(1)
    torch.distributed.init_process_group("gloo", init_method=f"file://{folder}/meet", rank=rank, world_size=2)
    for name, task in pickle.loads((folder / "tasks").read_bytes()).items():
        arguments = (
            task,
            Worker(tiny.CPU, rank, 2),
            StorePath.of(folder / name),
            StorePath.of(folder / f"{name}-scratch"),
        )
        if name.startswith("resumed"):
            with pytest.raises(KeyboardInterrupt):
                train(*arguments, die_at_step_3)
        (folder / f"{name}-{rank}.json").write_text(json.dumps(vars(train(*arguments))))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workers")
    start = tiny.make_model(folder / "start", tie_word_embeddings=True)
    rows = [{"subject": f"s{n // 9}", "question": f"Fact {n}?", "answer": f"{n} " * (1 + n**3 % 41)} for n in range(27)]
    (folder / "rows.json").write_text(json.dumps(rows))
    data = {"path": str(folder / "rows.json"), "forget": {"subjects": ["s0"]}}

    def task_of(name, section, strategy="auto"):
        if name != "twinned":
            return task_for(start, data=data, strategy=strategy, **SHORT, **section)
        job = {"model": start, "data": tiny.COHORT, "unlearn": {"method": "blend", "max_steps": 6, "batch_size": 4}}
        settle = Plan(load_job(job)).trainings[-1]
        return prepare(replace(settle, forget=settle.forget[::16]), tiny.model_at(start), strategy).task

    tasks = {
        f"{name}-{strategy}": replace(
            task_of(name, section, strategy),
            snapshots={1: StorePath.of(folder / f"{name}-{strategy}-1")} if name == "npo" else {},
        )
        for name, section in CASES.items()
        for strategy in ("ddp", "fsdp")
    }
    (folder / "tasks").write_bytes(pickle.dumps(tasks))
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "PYTHONPATH": os.pathsep.join(sys.path)}
    workers = [subprocess.Popen([sys.executable, __file__, folder, str(rank)], env=environment) for rank in (0, 1)]
    try:
        assert [worker.wait(300) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
    alone = {
        name: train_here(task_of(name, section | {"micro_batch_size": 8}), folder / name)
        for name, section in CASES.items()
    }
    return folder, alone


@pytest.mark.parametrize("strategy", ["ddp", "fsdp"])
@pytest.mark.parametrize("name", CASES)
def test_two_workers_give_one_workers_update_and_curve(trained, name, strategy):
    folder, alone = trained
    first, second = (json.loads((folder / f"{name}-{strategy}-{rank}.json").read_text()) for rank in (0, 1))
    assert first["layout"].startswith("ddp" if name == "repselect" else strategy)
    assert first["curve"] == second["curve"]
    assert first["resumed_from"] == (2 if name == "resumed" else 0)
    for ours, expected in zip(first["curve"], alone[name].curve, strict=True):
        assert ours == pytest.approx(expected, rel=0.05 if name == "bf16" else 1e-3, abs=1e-5)
    assert_same_update(folder / "start", folder / name, folder / f"{name}-{strategy}", 0.25 if name == "bf16" else 0.01)


@pytest.mark.parametrize("strategy", ["ddp", "fsdp"])
def test_two_workers_take_a_snapshot_on_the_way(trained, strategy):
    folder, _ = trained
    first, last = (tiny.weights_in(folder / f"npo-{strategy}{end}") for end in ("-1", ""))
    assert first.keys() == last.keys() and not any(torch.equal(first[name], last[name]) for name in first)
    assert_same_update(folder / "start", folder / "npo-ddp-1", folder / f"npo-{strategy}-1")


if __name__ == "__main__":
    work(Path(sys.argv[1]), int(sys.argv[2]))
    # After FSDP2, Gloo's threads outlive their group, and abort the process if they free a tensor as Python shuts down.
    os._exit(0)
