"""Times our training loop against a plain transformers loop, each in a process of its own.

    python tests/speed/training.py TOFU_FOLDER [METHOD ...]

The workload is one epoch of forget01 at batch 8, with the first 160 retain rows, on all weights in fp32.
"""

import copy
import json
import resource
import subprocess
import sys
import tempfile
import time

import torch
from torch.nn.functional import cross_entropy, logsigmoid

from vestige.core.environment import silence_dependencies
from vestige.job.load import load_job
from vestige.job.plan import Plan
from vestige.models.files import locate
from vestige.models.model import Model
from vestige.store.places import Place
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
        return train(task, Worker(torch.device("cpu")), Place(folder) / "model", Place(folder) / "scratch").work_seconds


def plain(task, method):
    """Padded batches, logits at every position, and a second model as the reference."""
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(task.model.files.path, dtype=torch.float32)
    reference = copy.deepcopy(model).requires_grad_(False) if method != "graddiff" else None
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)

    def forward(module, examples):
        pairs = [example.pair() for example in examples]
        length = max(pair.length for pair in pairs)
        ids = torch.tensor([pair.tokens + (0,) * (length - pair.length) for pair in pairs])
        is_real = torch.arange(length) < torch.tensor([[pair.length] for pair in pairs])
        is_answer = is_real & (torch.arange(length) >= torch.tensor([[len(pair.prompt)] for pair in pairs]))
        output = module(input_ids=ids, attention_mask=is_real, output_hidden_states=method == "rmu", use_cache=False)
        if method == "rmu":
            return output.hidden_states[8][is_answer]
        labels = ids.masked_fill(~is_answer, -100).roll(-1, 1)
        losses = cross_entropy(output.logits.flatten(0, 1), labels.flatten(), reduction="none").view_as(ids)
        return losses.sum(1), is_answer.sum()

    started = time.perf_counter()
    for step in task.schedule:
        forget, retain = forward(model, step.examples["forget"]), forward(model, step.examples["retain"])
        if method == "rmu":
            loss = (forget - 0.1).square().mean() + (
                retain - forward(reference, step.examples["retain"])
            ).square().mean()
        elif method == "npo":
            margin = forget[0] - forward(reference, step.examples["forget"])[0]
            loss = -20 * logsigmoid(0.1 * margin).mean() + retain[0].sum() / retain[1]
        else:
            loss = retain[0].sum() / retain[1] - forget[0].sum() / forget[1]
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
    return time.perf_counter() - started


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
