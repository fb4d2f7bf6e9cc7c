"""Compares `vestige check`'s estimate of training's memory with the peak that a process reaches on a CPU.

    python tests/speed/memory.py [--sizes small medium large] [--cases npo ...]

Each case trains for two steps on documents, and saves its model, in a process of its own. It needs Linux and 10 GB.
The script fails if a peak is above its estimate. Both figures are also given without the process's fixed part.
"""

import argparse
import multiprocessing
import re
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

# Here, so that every case's process has them already.
import peft  # noqa: F401
import transformers.models.llama.modeling_llama  # noqa: F401

import tiny
from vestige.core.environment import silence_dependencies
from vestige.job.load import load_job
from vestige.job.plan import Plan
from vestige.training.memory import _OVERHEAD_BYTES, GB
from vestige.training.preflight import prepare

# The width, and the tokens of a document's chunk. A step reads two chunks to forget, and two to retain.
SIZES = {"small": (256, 256), "medium": (768, 64), "large": (1536, 16)}
CASES = {
    "npo": {"method": "npo"},
    "npo, recomputing": {"method": "npo", "gradient_checkpointing": True},
    "kl with lora": {"method": "kl", "lora": {}},
    "rmu in one layer": {"method": "rmu", "steer_layer": 3, "layers": [3]},
}


def held(kind):
    return 1024 * int(re.search(rf"{kind}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def make(folder, width):
    shape = {"num_hidden_layers": 8, "intermediate_size": 3 * width, "vocab_size": 32000, "initializer_range": 0.02}
    heads = {"num_attention_heads": width // 64, "num_key_value_heads": width // 256, "head_dim": 64}
    tiny.make_model(folder, width=width, **shape, **heads)


def measure(folder, section, tokens):
    unlearn = section | {"max_steps": 2, "batch_size": 2, "chunk_tokens": tokens}
    data = {"name": "text", "path": str(folder.parent / "corpus")}
    (training,) = Plan(load_job({"model": str(folder), "data": data, "benchmarks": [], "unlearn": unlearn})).trainings
    prepared = prepare(training, tiny.model_at(folder), "auto")
    before = held("VmRSS")
    tiny.train_here(prepared.task, folder.parent / "trained")
    parameters = sum(weight.numel() for weight in prepared.shape.parameters())
    return parameters, prepared.needed_bytes(1, on_gpu=False), held("VmHWM"), before


def apart(function, *arguments):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply(function, arguments)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    arguments, too_low = parser.parse_args(), []
    silence_dependencies()
    print("| Parameters | Training | Estimate | Peak | Without the fixed part |\n|---|---|---|---|---|")
    for size in arguments.sizes:
        with tempfile.TemporaryDirectory() as scratch:
            (width, tokens), folder = SIZES[size], Path(scratch, "model")
            Path(scratch, "corpus").mkdir()
            for name in ("forget", "retain"):
                Path(scratch, "corpus", f"{name}.txt").write_text(" ".join(f"{n}{name}" for n in range(600)))
            apart(make, folder, width)
            for name in arguments.cases:
                parameters, estimate, peak, before = apart(measure, folder, CASES[name], tokens)
                own = f"{(estimate - _OVERHEAD_BYTES) / GB:.2f} and {(peak - before) / GB:.2f}"
                print(
                    f"| {parameters / 1e6:.0f}M | {name} | {estimate / GB:.2f} | {peak / GB:.2f} | {own} |", flush=True
                )
                too_low += [f"{name} at {size}"] if peak > estimate else []
    sys.exit(f"The estimate is too low for {', '.join(too_low)}." if too_low else 0)


if __name__ == "__main__":
    main()
