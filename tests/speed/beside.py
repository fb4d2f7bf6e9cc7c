"""Runs the same jobs in this checkout and in another, at default settings, and compares time, memory and figures.

    python tests/speed/beside.py OTHER_CHECKOUT TOFU_FOLDER [--model NAME] [--jobs NAME...] [--rounds N]

Each run is a `vestige run` on Ray with an empty store. Times are those of model work, without start-up and loading.
Memory is the peak of all its processes together, in which a shared page counts once.
The two take turns to go first, and the result is the median of the rounds' ratios.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from statistics import median

import psutil

sys.path.insert(0, str(Path(__file__).parents[1]))

from evaluation import MODEL, small_tofu

import tiny
import vestige
from manual import ROOT
from outcomes import values
from processes import VESTIGE


def npo(folder):
    data = {"name": "tofu", "path": options.tofu, "forget": {"split": "forget01"}, "limit": 8}
    return {"data": data, "unlearn": {"method": "npo", "epochs": 1, "batch_size": 8}, "benchmarks": []}


def suite(folder):
    return {"data": small_tofu(options.tofu, folder), "benchmarks": {"tofu": {"max_new_tokens": 128}}}


def remembered(folder):
    """The model first learns 40 of TOFU's answers by heart."""
    lines = Path(options.tofu, "forget01.json").read_text().splitlines()
    (folder / "rows.jsonl").write_text("\n".join(lines))
    data, model = {"path": str(folder / "rows.jsonl")}, MODEL | {"path": options.model}
    teaching = {"finetune": {"epochs": 16, "lr": 5e-4, "batch_size": 8}, "store": str(folder / "taught")}
    summary = vestige.run({"model": model, "data": data, "benchmarks": []} | teaching, local=True)
    return {"model": model | {"path": summary["models"]["original"]["path"]}, "data": data, "benchmarks": ["qa"]}


def questions(folder):
    model = tiny.make_model(folder / "model", width=128, num_hidden_layers=2)
    data = {"name": "cohort", "patients": 8820, "forget": {"fraction": 0.1}}
    return {"model": model, "data": data, "benchmarks": {"qa": {"max_new_tokens": 16}}}


def memory_of(pid):
    total = 0
    with suppress(psutil.NoSuchProcess):
        for process in [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                total += process.memory_full_info().pss
    return total / 2**30


def run(job, checkout):
    code = os.pathsep.join(str(checkout / part) for part in ("platform", "benchmarks", "methods"))
    with tempfile.TemporaryDirectory() as store, tempfile.TemporaryFile() as output:
        command, peak = [*VESTIGE, "run", job, f"store={store}", "engine.backend=torch", "--json"], 0.0
        with subprocess.Popen(command, env=os.environ | {"PYTHONPATH": code}, stdout=output) as process:
            while process.poll() is None:
                peak = max(peak, memory_of(process.pid))
                with suppress(subprocess.TimeoutExpired):
                    process.wait(3)
        output.seek(0)
        summary = json.load(output)
        found = {(name, key): value for name in summary["models"] for key, value in values(summary, name).items()}
        if trained := summary["models"].get("unlearned"):
            curve = json.loads(Path(trained["path"], "vestige.json").read_text())["curve"]
            found |= {point["step"]: point["loss"] for point in curve}
    return sum(step["work_seconds"] for step in summary["steps"]), peak, found


def speed_ratio(name, job, ours_first):
    other = options.other.absolute()
    runs = {checkout: run(job, checkout) for checkout in ((ROOT, other) if ours_first else (other, ROOT))}
    (slow, large, theirs), (fast, small, ours) = runs[other], runs[ROOT]
    gap, where = max((abs(ours[key] - theirs[key]), str(key)) for key in theirs)
    print(
        f"{name}: {fast:.1f} s and {small:.2f} GB, against {slow:.1f} s and {large:.2f} GB: {slow / fast:.2f} times as "
        f"fast. Of {len(theirs)} figures, {where} differs most, by {gap:.1e}",
        flush=True,
    )
    return slow / fast


JOBS = {make.__name__: make for make in (npo, suite, remembered, questions)}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("other", type=Path)
parser.add_argument("tofu", type=os.path.abspath)
parser.add_argument("--model", default=MODEL["path"])
parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
parser.add_argument("--rounds", type=int, default=3)
options = parser.parse_args()
for name in options.jobs:
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "job.json")
        file.write_text(json.dumps({"model": MODEL | {"path": options.model}} | JOBS[name](Path(scratch))))
        ratios = [speed_ratio(name, file, ours_first=number % 2) for number in range(options.rounds)]
    print(f"{name}, median of {options.rounds}: {median(ratios):.2f} times as fast", flush=True)
