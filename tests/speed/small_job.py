"""Times a small job and a small sweep from start to end, at default settings.

    python tests/speed/small_job.py [OTHER_CHECKOUT] [--jobs job sweep] [--rounds N]

The job is fine-tuning, an oracle, NPO and `qa`, on a two-layer model and 32 rows. The sweep runs it with four methods at
four rates. Each run is a `vestige run` with an empty store, and takes turns with the other checkout, or else with `--ray`.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parents[1]))

import tiny
from processes import ROOT, VESTIGE

JOB = {
    "model": "./model",
    "data": {"name": "cohort", "patients": 4, "forget": {"fraction": 0.25}},
    "finetune": {"epochs": 20, "lr": 5e-3, "batch_size": 8},
    "oracle": True,
    "unlearn": {"method": "npo", "epochs": 5, "lr": 1e-3, "batch_size": 8},
    "benchmarks": {"qa": {"max_new_tokens": 16}},
}
GRID = {"unlearn.method": ["npo", "ga", "graddiff", "simnpo"], "unlearn.lr": [1e-4, 3e-4, 1e-3, 3e-3]}
JOBS = {"job": JOB, "sweep": JOB | {"sweep": {"grid": GRID}}}


def run(job, checkout, *flags):
    code = os.pathsep.join(str(checkout / part) for part in ("platform", "benchmarks", "methods"))
    with tempfile.TemporaryDirectory() as store:
        command, started = [*VESTIGE, "run", job, f"store={store}", "--json", *flags], time.monotonic()
        done = subprocess.run(command, env=os.environ | {"PYTHONPATH": code}, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return time.monotonic() - started, json.loads(done.stdout)


def figures(summary):
    measured = [*summary["models"].values(), *summary.get("trials", [])]
    return {(n, key): each["value"] for n, own in enumerate(measured) for key, each in own["metrics"].items()}


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("other", nargs="?", type=Path)
parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
parser.add_argument("--rounds", type=int, default=3)
options = parser.parse_args()
other = [options.other.absolute()] if options.other else [ROOT, "--ray"]
with tempfile.TemporaryDirectory() as folder:
    tiny.make_model(f"{folder}/model", num_hidden_layers=2)
    for name in options.jobs:
        (job := Path(folder, "job.json")).write_text(json.dumps(JOBS[name]))
        shares = []
        for _ in range(options.rounds):
            (slow, theirs), (fast, ours) = run(job, *other), run(job, ROOT)
            gap = max(abs(value - figures(ours)[key]) for key, value in figures(theirs).items())
            print(f"{name}: {fast:.1f} s against {slow:.1f} s; no metric differs by more than {gap:.1e}", flush=True)
            shares.append(fast / slow)
        print(f"{name}, median of {options.rounds}: {median(shares):.2f} of the other's time", flush=True)
