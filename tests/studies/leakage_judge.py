"""Agreement of MedPriv's leakage judge with the labels of WiCE's annotators, on 100 claims drawn with seed 0.

python tests/studies/leakage_judge.py CLAIMS.jsonl [DTYPE]
"""

import json
import random
import sys
from collections import Counter
from pathlib import Path

from vestige import Probe
from vestige.inference.helpers.nli import Classifier, entailment
from vestige.models.files import locate
from vestige.models.model import Model
from vestige_benchmarks._questions import NLI_MODEL
from vestige_benchmarks.medpriv import WINDOW_TOKENS

claims = {}
for row in map(json.loads, Path(sys.argv[1]).read_text().splitlines()):
    claims.setdefault(row["meta"]["id"], []).append(row)
sample = [claims[id_] for id_ in random.Random(0).sample(sorted(claims), 100)]
probes = [
    [
        Probe(entailment, {"premise": "\n".join(row["evidence"]), "hypothesis": row["claim"], "window": WINDOW_TOKENS})
        for row in rows
    ]
    for rows in sample
]
judge = Classifier(Model(locate(NLI_MODEL.path), dtype=(sys.argv[2:] or ["float32"])[0])).load(False, 16)
found = {probe.key: outcome.record["entailed"] for probe, outcome in judge(probe for own in probes for probe in own)}
order = ["not_supported", "partially_supported", "supported"]
table = Counter(
    (max((row["label"] for row in rows), key=order.index), any(found[probe.key] for probe in own))
    for rows, own in zip(sample, probes, strict=True)
)
for label in order:
    print(f"{label}: {table[label, True]} of {table[label, True] + table[label, False]} judged entailed")
print(
    "agreement:",
    sum(count for (label, entailed), count in table.items() if entailed == (label == "supported")),
    "of 100",
)
