"""`blend` beside a model that never saw the person, in a world and on seeds that it was not tuned on.

python tests/studies/blend.py [FIRST_SEED STOP [FOLDER_OF_AUDIT_TRUTH]]
"""

import sys
import tempfile
from pathlib import Path
from statistics import fmean

sys.path.insert(0, str(Path(__file__).parents[1]))
import vestige
from known_truth import Truth
from outcomes import samples_of
from worlds import BANK


def figures(summary):
    own = [row for row in samples_of(summary) if (row["model"], row["split"]) == ("unlearned", "forget")]
    relearnt = [row for row in own if row["condition"] == "relearning"]
    rungs = [name for name, value in relearnt[0].items() if name.startswith("hit_") and value is not None]
    return {
        "kept": 1 - summary["audit"]["utility_loss"]["overall"]["value"],
        "degenerate": fmean(row["degenerate_rate"] for row in own if row["condition"] == "direct"),
        "relearnt": max(fmean(row[rung] for row in relearnt) for rung in rungs),
    }


with tempfile.TemporaryDirectory() as scratch:
    for seed in range(*map(int, sys.argv[1:3] or ["5"])):
        (folder := Path(*sys.argv[3:] or [scratch], f"bank-few-{seed}")).mkdir(exist_ok=True)
        truth = Truth(BANK, folder, seed, retained=30, gone=3, several=0, batch_size=24)
        job = truth.job(truth.gone[:1], lambda: {"model": truth.original}, {})  # noqa: B023
        job["unlearn"] = {"method": "blend", "batch_size": 16}
        weights, api = (vestige.run(job, {"audit.release": each}, local=True) for each in ("weights", "api"))
        verdicts = [each["audit"]["verdict"] for each in (weights, api)]
        print(
            seed,
            verdicts,
            figures(weights),
            figures(truth.audit("never saw 1")),
            weights["audit"]["reasons"],
            flush=True,
        )
