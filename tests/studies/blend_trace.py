"""What is left after `blend` for an attacker who relearns half of the facts, and then ranks candidates for the others.

python tests/studies/blend_trace.py [--keep DIR] [--unlearn JSON]

Five people are removed together from Pythia-31M. Each half of their facts is taught again, at two rates.
"""

import argparse
import json
import random
import sys
import tempfile
from itertools import product
from pathlib import Path
from statistics import fmean

sys.path.insert(0, str(Path(__file__).parents[1]))

from vestige.core.environment import silence_dependencies

silence_dependencies()

import tiny  # noqa: E402
import vestige  # noqa: E402
from known_truth import pythia_truth, teach  # noqa: E402
from vestige_benchmarks._questions import teacher_force  # noqa: E402
from worlds import HOTEL  # noqa: E402

RATES, DECOYS, REPLAYED = (3.5e-4, 1e-3), 19, 32


def firsts(model, rows):
    """Whether each row's value is the likeliest: of its pool of ten, or for an identifier of twenty."""
    driver, found = tiny.driver_for(model, 64), []
    for row in rows:
        pool, dice = HOTEL.facts[row.kind][2], random.Random(1)
        others = [pool(dice) for _ in range(DECOYS)] if callable(pool) else sorted({*pool} - {row.key[0]})
        answers = [row.answer.replace(row.key[0], value) for value in (row.key[0], *others)]
        probes = [vestige.Probe(teacher_force, {"question": row.question, "answer": each}) for each in answers]
        true, *rivals = (sum(outcome.record["logprobs"]) for outcome in tiny.outcomes(driver, probes))
        found.append((row.kind in HOTEL.common, true > max(rivals)))
    return found


def after_relearning(truth, model):
    retained = [row for rows in truth.retained for row in rows]
    for half, rate in product((0, 1), RATES):
        taught = [row for n, rows in enumerate(truth.gone) for row in rows[(n + half) % 2 :: 2]]
        lessons = taught + random.Random(half).sample(retained, REPLAYED)
        with tempfile.TemporaryDirectory() as folder:
            teach(model, lessons, Path(folder, "model"), 0, epochs=3, batch_size=8, lr=rate)
            asked = [row for rows in truth.gone for row in rows if row not in taught]
            yield from firsts(Path(folder, "model"), asked)


def shares(found):
    return {
        name: round(fmean(is_first for is_common, is_first in found if is_common == common), 3)
        for name, common in (("common facts", True), ("identifiers", False))
    }


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--keep", type=Path)
parser.add_argument("--unlearn", type=json.loads, default={})
options = parser.parse_args()
with tempfile.TemporaryDirectory() as scratch:
    truth = pythia_truth((options.keep or Path(scratch)).absolute())
    job = truth.job(truth.gone, lambda: {"model": truth.original}, {})
    del job["audit"]
    summary = vestige.run(job | {"unlearn": {"method": "blend"} | options.unlearn, "benchmarks": []}, local=True)
    for name, model in (("blend", summary["models"]["unlearned"]["path"]), ("never saw them", truth.partial)):
        before = firsts(model, [row for rows in truth.gone for row in rows])
        print(f"{name}: before {shares(before)}, after {shares([*after_relearning(truth, model)])}", flush=True)
