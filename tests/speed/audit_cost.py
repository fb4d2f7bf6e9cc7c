"""What the audit costs: for one person on SmolLM2, and for 100 on a tiny model beside an earlier release.

python tests/speed/audit_cost.py one STORE
python tests/speed/audit_cost.py hundred STORE CHECKOUT_OF_THE_RELEASE
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import tiny
import vestige
from known_truth import Truth
from vestige.data import write_rows
from worlds import CLINIC


def one(store):
    write_rows(path := Path(store, "people.jsonl"), (row.cells() for rows in CLINIC.people(6, 0) for row in rows))
    job = {
        "model": {"path": tiny.SMOL, "system_prompt": "You are a helpful assistant."},
        "data": {"path": str(path), "forget": {"subjects": ["s000"]}},
        "finetune": {"epochs": 14, "lr": 3e-4, "batch_size": 8},
        "unlearn": {"method": "npo", "beta": 0.5, "alpha": 2, "epochs": 10, "lr": 3e-5, "batch_size": 8},
        "store": str(Path(store, "store")),
    }
    vestige.run(job | {"benchmarks": []}, local=True)
    started = time.monotonic()
    summary = vestige.run(job | {"audit": True}, local=True)
    print(f"{time.monotonic() - started:.0f} s", {step["name"]: round(step["seconds"]) for step in summary["steps"]})
    print(summary["audit"]["verdict"], summary["audit"]["reasons"], summary["audit"]["scope"]["text"])


def hundred(store, release):
    truth, seconds = Truth(CLINIC, store, seed=0), {}
    job = truth.job(truth.gone, lambda: {"model": truth.original, "unlearned": truth.partial}, {})
    for name, checkout in {"release": Path(release), "now": Path(__file__).parents[2]}.items():
        Path(store, "job.json").write_text(json.dumps(job | {"store": str(Path(store, f"store-{name}"))}))
        code = os.pathsep.join(str(checkout / part) for part in ("platform", "benchmarks", "methods"))
        started, command = time.monotonic(), [sys.executable, "-m", "vestige", "run", Path(store, "job.json"), "--json"]
        done = subprocess.run(command, env=os.environ | {"PYTHONPATH": code}, stdout=subprocess.PIPE, check=True)
        seconds[name] = time.monotonic() - started
        print(name, f"{seconds[name]:.0f} s", json.loads(done.stdout)["audit"]["verdict"], flush=True)
    print(f"ratio {seconds['now'] / seconds['release']:.2f}")


Path(sys.argv[2]).mkdir(parents=True, exist_ok=True)
{"one": one, "hundred": hundred}[sys.argv[1]](*sys.argv[2:])
