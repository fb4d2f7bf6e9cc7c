"""Runs the same jobs in this checkout and in another, at default settings, and compares time, memory and figures.

    python tests/speed/beside.py OTHER_CHECKOUT TOFU_FOLDER [--model NAME] [--jobs NAME...] [--rounds N]

Each run is a `vestige run` with an empty store. Times are those of model work, without start-up and loading.
Memory is the peak of all its processes together, in which a shared page counts once.
A shared machine's speed drifts within minutes, so the two run together, and have it by turns of half a second.
The result is the median of the rounds' ratios.
"""

import argparse
import json
import os
import signal
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from itertools import count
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

TURN_SECONDS, TURNS_A_LOOK = 0.5, 6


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


class Run:
    def __init__(self, job, checkout, stack):
        code = os.pathsep.join(str(checkout / part) for part in ("platform", "benchmarks", "methods"))
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        command = [*VESTIGE, "run", job, f"store={folder / 'store'}", "engine.backend=torch", "--json"]
        self.output, self.peak = stack.enter_context((folder / "summary.json").open("w+")), 0.0
        self.process = stack.enter_context(
            psutil.Popen(command, env=os.environ | {"PYTHONPATH": code}, stdout=self.output)
        )
        self.processes = {self.process}
        stack.callback(self.send, signal.SIGCONT)
        self.send(signal.SIGSTOP)

    def send(self, number):
        with suppress(psutil.NoSuchProcess):
            self.processes |= {*self.process.children(recursive=True)}
        for process in self.processes:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    def look_at_memory(self):
        total = 0
        for process in self.processes:
            with suppress(psutil.NoSuchProcess):
                total += process.memory_full_info().pss
        self.peak = max(self.peak, total / 2**30)

    def result(self):
        self.output.seek(0)
        summary = json.load(self.output)
        found = {(name, key): value for name in summary["models"] for key, value in values(summary, name).items()}
        if trained := summary["models"].get("unlearned"):
            curve = json.loads(Path(trained["path"], "vestige.json").read_text())["curve"]
            found |= {point["step"]: point["loss"] for point in curve}
        # Its clock ran through the other's turns too.
        return sum(step["work_seconds"] for step in summary["steps"]) / 2, self.peak, found


def take_turns(runs):
    """One that has ended keeps its turns, so that the other's share of the clock stays a half."""
    started = time.monotonic()
    for turn in count():
        codes = [run.process.poll() for run in runs]
        if any(codes):
            sys.exit(f"The other checkout and this one have the exit codes {codes}.")
        if None not in codes:
            return
        run = runs[turn % 2]
        run.send(signal.SIGCONT)
        if turn // 2 % TURNS_A_LOOK == 0:
            run.look_at_memory()
        time.sleep(max(0, started + (turn + 1) * TURN_SECONDS - time.monotonic()))
        run.send(signal.SIGSTOP)


def speed_ratio(name, job):
    with ExitStack() as stack:
        runs = [Run(job, checkout, stack) for checkout in (options.other.absolute(), ROOT)]
        take_turns(runs)
        (slow, large, theirs), (fast, small, ours) = (run.result() for run in runs)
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
        ratios = [speed_ratio(name, file) for _ in range(options.rounds)]
    print(f"{name}, median of {options.rounds}: {median(ratios):.2f} times as fast", flush=True)
