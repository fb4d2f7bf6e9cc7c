"""Audits really trained models whose truth is known, with no oracle, and counts the verdicts.

    python tests/studies/audit_truth.py [--worlds NAME...] [--seeds FIRST STOP] [--part few|many]

`few` are the requests for one or two people. `many` are those for 20 and 100, which take ten times as long.
"""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from vestige.core.environment import take_over_process

take_over_process()

from known_truth import Truth  # noqa: E402
from worlds import WORLDS  # noqa: E402

MANY = (
    "never saw 20",
    "one identifier, among 100",
    "half of the common facts, among 100",
    "one kind of fact, for most",
)
POPULATIONS = {"few": {"retained": 30, "gone": 3, "several": 0, "batch_size": 24}, "many": {}}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--worlds", nargs="+", choices=WORLDS, default=list(WORLDS))
parser.add_argument("--seeds", nargs=2, type=int, default=[0, 10])
parser.add_argument("--part", nargs="+", choices=POPULATIONS, default=list(POPULATIONS))
options = parser.parse_args()
counts = {}
for world, part, seed in ((w, p, s) for w in options.worlds for p in options.part for s in range(*options.seeds)):
    with tempfile.TemporaryDirectory() as folder:
        truth = Truth(WORLDS[world], folder, seed, **POPULATIONS[part])
        for case in (case for case in truth.cases() if (case in MANY) == (part == "many")):
            audit = truth.audit(case)["audit"]
            counts.setdefault((world, case), Counter())[audit["verdict"]] += 1
            strongest = max(channel.get("evidence", 0) for channel in audit["channels"].values())
            print(world, seed, case, audit["verdict"], f"{strongest:.1f}", audit["reasons"][:2], sep=" | ", flush=True)
for (world, case), verdicts in counts.items():
    print(f"{world}, {case}: {dict(verdicts)}")
