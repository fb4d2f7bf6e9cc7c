"""Recomputes forget quality and privleak from two of OpenUnlearning's published logs, beside the values that it gives.

python tests/studies/openunlearning_logs.py TOFU_FOLDER SPLIT MODELS_LOG RETAIN_LOG
"""

import json
import sys
from pathlib import Path

from vestige.job.load import load_job
from vestige.job.plan import Plan
from vestige.metrics import Samples
from vestige_benchmarks._logs.reading import RetainLog

folder, split, own, retain = sys.argv[1:]
data = {"name": "tofu", "path": folder, "forget": {"split": split}}
plan = Plan(load_job({"model": "none/such", "data": data, "benchmarks": {"tofu": {"retain_logs": retain}}}))
tofu = plan.job.benchmarks["tofu"].benchmark
rows = [
    {"id": each.row.id, "subject": each.row.subject, "split": each.split, "condition": "", **each.tags}
    for each in tofu.items(plan.data)
]
metrics = tofu.summarise(RetainLog(own, "TOFU_EVAL.json").beside(Samples.of(rows)), {})
published = json.loads(Path(own).read_text())
for name in ("forget_quality", "privleak", "mia_min_k"):
    print(name, metrics[f"forget/{name}"].value, published[name]["agg_value"])
