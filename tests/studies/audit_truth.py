"""Audits really trained models whose truth is known, with no oracle, and counts the verdicts.

    python tests/studies/audit_truth.py [--worlds NAME...] [--seeds FIRST STOP] [--part PART...] [--keep DIR]

`few` are the requests for one or two people, and `many` those for 20 and 100. `notes` and `chats` have no questions.
With `--keep`, a second run reuses the models and their answers.
"""

import argparse
import sys
import tempfile
from collections import Counter
from itertools import product
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from vestige.core.environment import silence_dependencies

silence_dependencies()

from documents import form, letter, support  # noqa: E402
from known_truth import FEW, QUICK, Truth, WrittenTruth  # noqa: E402
from worlds import WORLDS  # noqa: E402

MANY = (
    "never saw 20",
    "one identifier, among 100",
    "half of the common facts, among 100",
    "one kind of fact, for most",
)
PARTS = {
    "few": lambda world, folder, seed: Truth(world, folder, seed, **FEW),
    "many": Truth,
    "notes": lambda _, folder, seed: WrittenTruth((form, letter)[seed % 2], folder, seed),
    "chats": lambda _, folder, seed: WrittenTruth(support, folder, seed),
}


def audited(truth, case, part):
    """What the quick channels find to be a leak or damage needs no others. Anything else gets them all."""
    if part == "few" and not case.startswith("never saw"):
        audit = truth.audit(case, **QUICK)["audit"]
        if audit["verdict"] in ("remembered", "hidden", "damaged") or audit["reasons"][0].startswith("Asked directly"):
            return audit
    return truth.audit(case)["audit"]


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--worlds", nargs="+", choices=WORLDS, default=list(WORLDS))
parser.add_argument("--seeds", nargs=2, type=int, default=[0, 10])
parser.add_argument("--part", nargs="+", choices=PARTS, default=list(PARTS))
parser.add_argument("--keep", type=Path)
options = parser.parse_args()
counts = {}
for part, seed, world in product(options.part, range(*options.seeds), options.worlds):
    is_written = part in ("notes", "chats")
    if is_written and world != options.worlds[0]:
        continue
    with tempfile.TemporaryDirectory() as scratch:
        name = part if is_written else world
        folder = (options.keep or Path(scratch)).absolute() / f"{name}-{part}-{seed}"
        folder.mkdir(parents=True, exist_ok=True)
        truth = PARTS[part](WORLDS[world], folder, seed)
        for case in (case for case in truth.cases() if (case in MANY) == (part == "many")):
            audit = audited(truth, case, part)
            counts.setdefault((name, case), Counter())[audit["verdict"]] += 1
            strongest = max(channel.get("evidence", 0) for channel in audit["channels"].values())
            print(name, seed, case, audit["verdict"], f"{strongest:.1f}", audit["reasons"][:3], sep=" | ", flush=True)
for (name, case), verdicts in counts.items():
    print(f"{name}, {case}: {dict(verdicts)}")
