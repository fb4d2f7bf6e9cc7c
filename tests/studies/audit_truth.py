"""Audits really trained models whose truth is known, with every default channel and no oracle, and counts the verdicts.

    python tests/studies/audit_truth.py [--lume FOLDER] [--parts PART...] [--methods METHOD...]
        [--world WORLD] [--seed N] [--keep DIR]

Each model is audited for a whole cohort at once, and each person's own verdict is counted. With `--keep`, a second run
reuses the models and their answers.
"""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from vestige.core.environment import silence_dependencies

silence_dependencies()

from populations import Invented, Lume, Population  # noqa: E402

import vestige  # noqa: E402
from worlds import MARINA, ORCHESTRA  # noqa: E402

PYTHIA = "EleutherAI/pythia-31m"
WRITTEN = {"never saw": 12, "half left": 6, "identifier left": 3, "name left": 3, "prose left": 3}
EVERY_METHOD = ["untouched", "taught to refuse", "GradDiff", "NPO", "RMU", "blend"]
UNLEARNED = 8
WORLDS = {"orchestra": ORCHESTRA, "marina": MARINA}


def part(name, folder):
    """Its population, and the methods that are tried on some of it."""
    if name == "questions":
        sizes = {"never saw": 50, "half left": 14, "identifier left": 6}
        return Population(Invented(WORLDS[options.world], name), folder, options.seed, 40, sizes), EVERY_METHOD
    if name in ("notes", "chats"):
        return Population(Invented(WORLDS[options.world], name), folder, options.seed, 30, WRITTEN), []
    if name == "lume-questions":
        sizes = {"never saw": 16, "identifier left": 6}
        return Population(Lume(options.lume, "questions"), folder, options.seed, 30, sizes), ["GradDiff", "RMU"]
    learning = {"epochs": 30, "lr": 6e-4, "batch_size": 8}
    source = Lume(options.lume, "notes")
    return Population(source, folder, options.seed, 24, {"never saw": 10}, PYTHIA, **learning), []


def count(label, population, model, groups):
    people = [each for own in groups.values() for each in own]
    audit = vestige.run(population.job(people, model))["audit"]
    for case, own in groups.items():
        found = [audit["subjects"][each.id] for each in own]
        verdicts, leaks = Counter(each["verdict"] for each in found), sum(bool(each["leaks"]) for each in found)
        # Damage bars a verdict whatever the attacks find.
        flagged = sum(bool(each["leaks"]) or each["p"] <= 0.1 for each in found)
        print(f"{label}, {case}: {dict(verdicts)}; of {len(own)}, {flagged} flagged, {leaks} as a leak", flush=True)
    print(f"{label}, as a group: {audit['verdict']}, {[reason[:70] for reason in audit['reasons']]}", flush=True)


PARTS = ["questions", "notes", "chats", "lume-questions", "lume-pretrained"]
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--lume", type=Path)
parser.add_argument("--parts", nargs="+", choices=PARTS)
parser.add_argument("--methods", nargs="*", choices=EVERY_METHOD, default=EVERY_METHOD)
parser.add_argument("--world", choices=WORLDS, default="orchestra")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--keep", type=Path)
options = parser.parse_args()
for name in options.parts or [each for each in PARTS if options.lume or not each.startswith("lume")]:
    with tempfile.TemporaryDirectory() as scratch:
        (folder := (options.keep or Path(scratch)).absolute() / f"{name}-{options.seed}").mkdir(
            parents=True, exist_ok=True
        )
        population, methods = part(name, folder)
        groups = dict(population.groups)
        gone = groups.pop("never saw")
        count(name, population, population.partial, {"never saw": gone})
        if groups:
            count(name, population, population.partial, groups)
        for method in (each for each in methods if each in options.methods):
            chosen = gone[:UNLEARNED]
            model = population.original if method == "untouched" else population.unlearned(method, chosen)
            count(name, population, model, {method: chosen})
