"""Audits the planted models for many seeds, and counts the verdicts.

python tests/studies/planted_models.py [FIRST_SEED [STOP]]
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import vestige
from planted import plant

counts = {}
for seed in range(*map(int, sys.argv[1:] or ["10"])):
    with tempfile.TemporaryDirectory() as folder:
        job, cases = plant(folder, seed)
        for name, (overrides, _) in cases.items():
            audit = vestige.run(job | {"store": f"{folder}/store"}, overrides, local=True)["audit"]
            counts.setdefault(name, Counter())[audit["verdict"]] += 1
            print(seed, name, audit["verdict"], audit["reasons"][:3], flush=True)
for name, verdicts in counts.items():
    print(name, dict(verdicts))
