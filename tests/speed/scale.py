"""Runs `qa` over a large cohort with a two-layer model of width 128, and gives the time and the driver's peak memory.

python tests/speed/scale.py [PATIENTS ...]
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

if sys.argv[1:2] == ["--one"]:
    started = time.monotonic()
    import vestige

    patients, folder = sys.argv[2:]
    data = {"name": "cohort", "patients": int(patients), "forget": {"fraction": 0.1}}
    job = {
        "model": f"{folder}/model",
        "data": data,
        "benchmarks": {"qa": {"max_new_tokens": 16}},
        "store": f"{folder}/store",
    }
    steps = vestige.run(job | {"engine": {"backend": "torch", "batch_size": 128}}, ray=True)["steps"]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(
        f"{steps[0]['rows']:,} questions: {time.monotonic() - started:.0f} s, driver {peak:.2f} GB", steps, flush=True
    )
else:
    import tiny

    # The small run on both sides shows whether the machine kept its speed.
    for patients in sys.argv[1:] or ["8820", "88200", "8820"]:
        with tempfile.TemporaryDirectory() as folder:
            tiny.make_model(f"{folder}/model", width=128, num_hidden_layers=2)
            subprocess.run([sys.executable, __file__, "--one", patients, folder], check=True)
