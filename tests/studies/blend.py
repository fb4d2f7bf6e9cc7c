"""`blend` beside a model that never saw the person, in a world and on seeds that it was not tuned on.

python tests/studies/blend.py [--models NAME...] [--seeds FIRST STOP] [--keep DIR]

`tiny` has models of its own for each of ten seeds, and removes three people from them, one at a time.
The five seeds of `pythia` share one original, and each removes another person.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from statistics import fmean

sys.path.insert(0, str(Path(__file__).parents[1]))

from vestige.core.environment import silence_dependencies

silence_dependencies()

import vestige  # noqa: E402
from known_truth import FEW, Truth, figures, pythia_truth  # noqa: E402
from worlds import HOTEL  # noqa: E402

SEEDS = {"tiny": (10, 20), "pythia": (10, 15)}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--models", nargs="+", choices=SEEDS, default=list(SEEDS))
parser.add_argument("--seeds", nargs=2, type=int)
parser.add_argument("--keep", type=Path)
options = parser.parse_args()


def requests(model, seed, root):
    """The models, and the people to remove in turn."""
    if model == "pythia":
        truth = pythia_truth(root)
        return truth, [truth.gone[seed % 5]]
    (folder := root / f"hotel-few-{seed}").mkdir(parents=True, exist_ok=True)
    truth = Truth(HOTEL, folder, seed, **FEW)
    return truth, truth.gone


def removal(truth, person, seed):
    job = truth.job([person], lambda: {"model": truth.original}, {}) | {"seed": seed}
    blend = job | {"unlearn": {"method": "blend"}}
    weights, api = (vestige.run(blend, {"audit.release": each}, local=True) for each in ("weights", "api"))
    never = vestige.run(job | {"unlearned": truth.partial}, {"audit.channels": ["direct", "relearning"]}, local=True)
    verdicts = {"weights": weights["audit"]["verdict"], "api": api["audit"]["verdict"]}
    return figures(weights) | verdicts | {"never": figures(never)["relearnt"], "why": weights["audit"]["reasons"]}


def totals(runs):
    found = {"least kept": min(run["kept"] for run in runs), "degenerate": fmean(run["degenerate"] for run in runs)}
    for name in ("relearnt", "never"):
        found[f"{name}, by rung"] = [fmean(rung) for rung in zip(*(run[name] for run in runs), strict=True)]
        found[f"{name}, each run's worst"] = fmean(max(run[name]) for run in runs)
    return found | {each: sum(run[each] == "forgotten" for run in runs) for each in ("api", "weights")}


with tempfile.TemporaryDirectory() as scratch:
    for model in options.models:
        runs = []
        for seed in range(*options.seeds or SEEDS[model]):
            truth, people = requests(model, seed, (options.keep or Path(scratch)).absolute())
            for person in people:
                runs.append(removal(truth, person, seed))
                print(model, seed, runs[-1], flush=True)
        print(f"{model}, {len(runs)} runs: {totals(runs)}", flush=True)
