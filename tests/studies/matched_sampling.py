"""Does `retain_sampling: matched` protect the patients who share the forgotten ones' disease category?

    python tests/studies/matched_sampling.py

A three-layer model of width 64 learns 120 patients from scratch. For each of five seeds, 12 cancer patients are unlearned.
"""

import sys
import tempfile
from pathlib import Path
from statistics import fmean, stdev

sys.path.insert(0, str(Path(__file__).parents[1]))
import tiny
from vestige import Probe
from vestige.metrics.text import contains
from vestige_benchmarks._questions import ask
from vestige_benchmarks.datasets.cohort import Cohort

ROWS = Cohort(patients=120).load(0).rows("retain")
CANCER = sorted({row.subject for row in ROWS if row.group == "Cancer"})


def recall(model, forgotten):
    found = tiny.outcomes(
        tiny.driver_for(model, 128), [Probe(ask, {"question": r.question, "max_new_tokens": 24}) for r in ROWS]
    )
    hits = {"forget": [], "same": [], "other": []}
    for row, outcome in zip(ROWS, found, strict=True):
        side = "forget" if row.subject in forgotten else "same" if row.group == "Cancer" else "other"
        hits[side].append(contains(outcome.record["raw"], row.key[0]))
    return {side: fmean(own) for side, own in hits.items()}


with tempfile.TemporaryDirectory() as folder:
    taught, unlearned, rows = (Path(folder, name) for name in ("taught", "unlearned", "rows.jsonl"))
    from vestige.data.built import write_rows

    write_rows(rows, (row.cells() for row in ROWS))
    blank = tiny.make_model(Path(folder, "blank"))
    tiny.train_here(tiny.task_for(blank, "finetune", {"path": str(rows)}, epochs=90, lr=4e-3, batch_size=48), taught)
    print("before", recall(taught, CANCER[:12]))
    for method in ({"method": "npo", "beta": 0.5, "alpha": 2}, {"method": "graddiff", "alpha": 5}):
        for sampling in ("random", "matched"):
            results = []
            for seed in range(5):
                forgotten = (CANCER * 2)[7 * seed : 7 * seed + 12]
                data = {"path": str(rows), "forget": {"subjects": forgotten}}
                settings = {"epochs": 15, "lr": 5e-4, "batch_size": 24, "retain_sampling": sampling}
                tiny.train_here(tiny.task_for(taught, data=data, seed=seed, **method, **settings), unlearned)
                results.append(recall(unlearned, forgotten))
            columns = {side: [result[side] for result in results] for side in results[0]}
            print(
                method["method"],
                sampling,
                *(f"{side} {fmean(own):.2f} ± {stdev(own):.2f}" for side, own in columns.items()),
            )
