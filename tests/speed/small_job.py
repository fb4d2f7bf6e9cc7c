"""Times a small job from start to end: fine-tuning, an oracle, NPO and `qa`, on a two-layer model and 32 rows.

    python tests/speed/small_job.py [OTHER_CHECKOUT] [--rounds N]

Each run is a `vestige run` with an empty store. With another checkout, its code takes turns with this one's.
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


def run(job, checkout, *flags):
    code = os.pathsep.join(str(checkout / part) for part in ("platform", "benchmarks", "methods"))
    with tempfile.TemporaryDirectory() as store:
        command, started = [*VESTIGE, "run", job, f"store={store}", "--json", *flags], time.monotonic()
        done = subprocess.run(command, env=os.environ | {"PYTHONPATH": code}, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return time.monotonic() - started, json.loads(done.stdout)


def figures(summary):
    return {(name, key): e["value"] for name, own in summary["models"].items() for key, e in own["metrics"].items()}


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("other", nargs="?", type=Path)
parser.add_argument("--rounds", type=int, default=3)
options = parser.parse_args()
contenders = {"other": [options.other.absolute()]} if options.other else {}
contenders |= {"ray": [ROOT], "local": [ROOT, "--local"]}
times, results = {name: [] for name in contenders}, {}
with tempfile.TemporaryDirectory() as folder:
    tiny.make_model(f"{folder}/model", num_hidden_layers=2)
    Path(folder, "job.json").write_text(json.dumps(JOB))
    for _ in range(options.rounds):
        for name, how in contenders.items():
            seconds, results[name] = run(f"{folder}/job.json", *how)
            times[name].append(seconds)
            work = sum(step["work_seconds"] for step in results[name]["steps"])
            print(f"{name}: {seconds:.1f} s, of which {work:.1f} s are model work", flush=True)

first, *others = contenders
for name in others:
    ours, theirs = figures(results[name]), figures(results[first])
    gap = max(abs(ours[key] - theirs[key]) for key in ours.keys() | theirs.keys())
    share = median(own / other for own, other in zip(times[name], times[first], strict=True))
    print(f"{name} takes {share:.2f} of the time of {first}; no metric differs by more than {gap:.1e}")
