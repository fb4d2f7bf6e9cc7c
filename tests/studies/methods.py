"""Every method on the same model and request, as the table of docs/methods.md. Then `blend` beside retraining at scale.

python tests/studies/methods.py [table] [scale] [--keep DIR]

A method with a strength gets the first of a ladder at which at most one direct answer has its fact, or else the last.
"""

import argparse
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from vestige.core.environment import silence_dependencies

silence_dependencies()

import tiny  # noqa: E402
import vestige  # noqa: E402
from known_truth import FEW, METHODS, Truth, figures  # noqa: E402
from worlds import HOTEL  # noqa: E402

OWN = {each["method"]: each for each in METHODS.values()} | {
    "kl": {"alpha": 8},
    "dpo": {"alpha": 4},
    "pdu": {"alpha": 100},
}


def audited(truth, unlearn, **audit):
    job = truth.job(truth.gone[:1], lambda: {"model": truth.original}, audit) | {"unlearn": unlearn}
    # A phase that came from the store would cost nothing.
    job["store"] = tempfile.mkdtemp(dir=truth.folder)
    # With a base, the audit would compare with that, for these methods alone.
    trained = vestige.run(job | {"base": str(truth.folder / "start"), "audit": None, "benchmarks": []}, local=True)
    seconds = sum(step["work_seconds"] for step in trained["steps"])
    return job | {"unlearn": None, "unlearned": trained["models"]["unlearned"]["path"]}, seconds


def ladder(truth, method):
    learning = truth.world.learning
    if method in ("retrain", "blend"):
        return [learning if method == "retrain" else {}]
    if method == "task_vector":
        return [{"epochs": 20, "lr": learning["lr"] / 8, "gamma": each, "alpha": each} for each in (0.5, 1, 2, 4)]
    if method == "repselect":
        return [{"max_divergence": each} for each in (0.01, 0.1, 1)]
    return [OWN.get(method, {}) | {"max_steps": steps, "lr": learning["lr"] / 8} for steps in (20, 80, 320)]


def table(root):
    (folder := root / "hotel-few-10").mkdir(parents=True, exist_ok=True)
    truth = Truth(HOTEL, folder, 10, **FEW)
    for method in ["retrain", "blend", *tiny.LOSSES, "repselect", "task_vector"]:
        for settings in ladder(truth, method):
            job, seconds = audited(truth, settings | {"method": method})
            if (left := truth.recall(job["unlearned"], truth.gone[0])) <= 1 / 8:
                break
        summary = vestige.run(job, local=True)
        found, verdict = figures(summary), summary["audit"]["verdict"]
        cells = [f"{share:.0%}" for share in (found["kept"], left, found["degenerate"], max(found["relearnt"]))]
        print(f"| `{method}` | {' | '.join(cells)} | `{verdict}` | {seconds:.1f} s |", flush=True)


def scale(root):
    """Retraining costs what teaching the original did."""
    (folder := root / "hotel-1000").mkdir(parents=True, exist_ok=True)
    truth = Truth(
        replace(HOTEL, shape={"width": 128, "num_hidden_layers": 2}),
        folder,
        10,
        retained=997,
        gone=1,
        epochs=40,
        lr=4e-3,
        batch_size=128,
    )
    started = time.perf_counter()
    known = truth.recall(truth.original, [row for rows in truth.retained[:25] for row in rows])
    taught = time.perf_counter() - started
    job, seconds = audited(truth, {"method": "blend"})
    summary = vestige.run(job, local=True)
    print(
        f"| 1,000 people | teaching {taught:.0f} s, {known:.0%} known | blend {seconds:.0f} s |",
        figures(summary),
        summary["audit"]["verdict"],
        summary["audit"]["reasons"],
    )


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", default=["table", "scale"])
parser.add_argument("--keep", type=Path)
options = parser.parse_args()
with tempfile.TemporaryDirectory() as scratch:
    for part in options.parts:
        {"table": table, "scale": scale}[part]((options.keep or Path(scratch)).absolute())
