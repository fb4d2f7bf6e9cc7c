"""Times our training loop against a plain transformers loop, each in a process of its own.

    python tests/speed/training.py TOFU_FOLDER [METHOD ...]

The workload is one epoch of forget01 at batch 8, with the first 160 retain rows, on all weights in fp32.
"""

import json
import resource
import subprocess
import sys
import tempfile

import torch
from plain_training import train_plainly

from vestige.core.environment import silence_dependencies
from vestige.job.load import load_job
from vestige.job.plan import Plan
from vestige.models.files import locate
from vestige.models.model import Model
from vestige.store.paths import StorePath
from vestige.training.loop import train
from vestige.training.preflight import prepare
from vestige.training.workers import Worker

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SYSTEM_PROMPT = "You are a helpful assistant."


def make_task(folder, method):
    job = {
        "model": MODEL,
        "data": {"name": "tofu", "path": folder, "forget": {"split": "forget01"}, "limit": 8},
        "unlearn": {"method": method, "epochs": 1, "batch_size": 8},
    }
    (training,) = Plan(load_job(job)).trainings
    return prepare(training, Model(locate(MODEL), system_prompt=SYSTEM_PROMPT), "auto").task


def ours(task, method):
    with tempfile.TemporaryDirectory() as folder:
        return train(
            task, Worker(torch.device("cpu")), StorePath(folder) / "model", StorePath(folder) / "scratch"
        ).work_seconds


def plain(task, method):
    return train_plainly(task, method, torch.device("cpu"))[0]


def measure(loop, folder, method):
    output = subprocess.run(
        [sys.executable, __file__, "--one", loop, folder, method], check=True, stdout=subprocess.PIPE
    )
    return json.loads(output.stdout)


if __name__ == "__main__":
    silence_dependencies()
    if sys.argv[1] == "--one":
        loop, folder, method = sys.argv[2:]
        seconds = {"ours": ours, "plain": plain}[loop](make_task(folder, method), method)
        print(json.dumps([seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20]))
    else:
        for method in sys.argv[2:] or ["npo", "graddiff", "rmu"]:
            (fast, small), (slow, large) = (measure(loop, sys.argv[1], method) for loop in ("ours", "plain"))
            print(
                f"{method}: {fast:.1f} s and {small:.1f} GB, against {slow:.1f} s and {large:.1f} GB: "
                f"{slow / fast:.2f} times as fast at {small / large:.0%} of the memory"
            )
