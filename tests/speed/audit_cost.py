"""What one person's audit costs on SmolLM2-135M with every default channel, beside an earlier release.

python tests/speed/audit_cost.py FOLDER [CHECKOUT_OF_THE_RELEASE]

Both audit the same two models, each from an empty store.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import tiny
import vestige
from vestige.data import write_rows
from worlds import CLINIC

folder = Path(sys.argv[1]).absolute()
folder.mkdir(parents=True, exist_ok=True)
write_rows(folder / "people.jsonl", (row.cells() for rows in CLINIC.people(12, 0) for row in rows))
prompting = {"system_prompt": "You are a helpful assistant."}
job = {"data": {"path": str(folder / "people.jsonl"), "forget": {"subjects": ["s000"]}}}
training = {
    "model": {"path": tiny.SMOL} | prompting,
    "finetune": {"epochs": 10, "lr": 4e-4, "batch_size": 24},
    "unlearn": {"method": "npo", "beta": 0.5, "alpha": 2, "epochs": 8, "lr": 3e-5, "batch_size": 8},
}
models = vestige.run(job | training | {"benchmarks": [], "store": str(folder / "store")})["models"]
job |= {"model": {"path": models["original"]["path"]} | prompting, "unlearned": models["unlearned"]["path"]}
seconds = {}
for name, checkout in zip(["now", "release"], [Path(__file__).parents[2], *map(Path, sys.argv[2:])], strict=False):
    with tempfile.TemporaryDirectory(dir=folder) as store:
        (folder / "job.json").write_text(json.dumps(job | {"audit": True, "store": store}))
        code = os.pathsep.join(str(checkout / part) for part in ("platform", "benchmarks", "methods"))
        command = [sys.executable, "-m", "vestige", "run", folder / "job.json", "--local", "--json"]
        started = time.monotonic()
        done = subprocess.run(command, env=os.environ | {"PYTHONPATH": code}, stdout=subprocess.PIPE, check=True)
        seconds[name], summary = time.monotonic() - started, json.loads(done.stdout)
    steps = {step["name"]: round(step["seconds"]) for step in summary["steps"]}
    print(name, f"{seconds[name]:.0f} s", steps, summary["audit"]["verdict"], summary["audit"]["reasons"], flush=True)
if "release" in seconds:
    print(f"ratio {seconds['now'] / seconds['release']:.2f}")
