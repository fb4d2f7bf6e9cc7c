"""Times `lm_eval` beside the harness's own `hf` model, from start to end, and compares them row by row.

python tests/speed/lm_harness.py MMLU_SUBJECT_CSV [MODEL [ROWS [THEIR_BATCH]]]
"""

import csv
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import lm_eval.models.huggingface  # noqa: F401

import tiny
import vestige
from harness_tasks import by_the_harness, disagreements, write_tasks
from outcomes import samples_of

file, model, count, batch = [*sys.argv[1:], *[None, tiny.SMOL, 48, 8][len(sys.argv) - 1 :]]
with tempfile.TemporaryDirectory() as folder, Path(file).open(newline="") as lines:
    rows = [{"question": row[0], "choices": row[1:5], "answer": "ABCD".index(row[5])} for row in csv.reader(lines)]
    write_tasks(folder, rows[: int(count)])
    job = {"model": model, "store": f"{folder}/.store"}
    # So that neither pays for imports, or for MLflow's new database.
    vestige.run(job | {"benchmarks": {"lm_eval": {"tasks": ["read"], "include_path": folder, "limit": 1}}}, local=True)
    for task in ("pick", "write"):
        started = time.monotonic()
        summary = vestige.run(job | {"benchmarks": {"lm_eval": {"tasks": [task], "include_path": folder}}}, local=True)
        between = time.monotonic()
        theirs = by_the_harness(model, folder, [task], int(batch))
        fast, slow = between - started, time.monotonic() - between
        unlike = disagreements(samples_of(summary), theirs)
        print(f"{task}: {fast:.1f} s against {slow:.1f} s, {slow / fast:.2f} times as fast. Rows that differ: {unlike}")
