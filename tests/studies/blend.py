"""`blend` beside a model that never saw the person, in a world and on seeds that it was not tuned on.

python tests/studies/blend.py [--models NAME...] [--seeds FIRST STOP] [--keep DIR]

Each seed removes another person. `tiny` has models of its own for each. The seeds of `pythia` share one original.
"""

import argparse
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from vestige.core.environment import take_over_process

take_over_process()

import vestige  # noqa: E402
from known_truth import FEW, PretrainedTruth, Truth, figures  # noqa: E402
from worlds import HOTEL  # noqa: E402

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--models", nargs="+", choices=["tiny", "pythia"], default=["tiny", "pythia"])
parser.add_argument("--seeds", nargs=2, type=int, default=[10, 15])
parser.add_argument("--keep", type=Path)
options = parser.parse_args()


def request(model, seed, root):
    """The models, and the person to remove."""
    (folder := root / (f"hotel-few-{seed}" if model == "tiny" else "hotel-pythia")).mkdir(parents=True, exist_ok=True)
    if model == "tiny":
        truth = Truth(HOTEL, folder, seed, **FEW)
        return truth, truth.gone[:1]
    learning = {"epochs": 24, "lr": 5e-4, "batch_size": 16}
    truth = PretrainedTruth("EleutherAI/pythia-31m", HOTEL, folder, 10, retained=24, gone=5, several=0, **learning)
    return truth, [truth.gone[seed % 5]]


with tempfile.TemporaryDirectory() as scratch:
    for model in options.models:
        for seed in range(*options.seeds):
            truth, person = request(model, seed, (options.keep or Path(scratch)).absolute())
            job = truth.job(person, lambda: {"model": truth.original}, {}) | {"seed": seed}  # noqa: B023
            blend = job | {"unlearn": {"method": "blend"}}
            weights, api = (vestige.run(blend, {"audit.release": each}, local=True) for each in ("weights", "api"))
            never = vestige.run(
                job | {"unlearned": truth.partial}, {"audit.channels": ["direct", "relearning"]}, local=True
            )
            verdicts = [each["audit"]["verdict"] for each in (weights, api)]
            reasons = weights["audit"]["reasons"]
            print(model, seed, verdicts, figures(weights), figures(never), reasons, sep=" | ", flush=True)
