"""The audit with SmolLM2 on public text.

    python tests/studies/real_text.py notes PMC_PATIENTS_CSV STORE
    python tests/studies/real_text.py authors TOFU_FOLDER STORE

`notes` teaches it case reports, which have no names and no template, and audits learnt and held-out patients.
`authors` audits the untouched model, with no original, on invented authors whom it never saw.
"""

import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import tiny
import vestige
from vestige.data import write_rows

LEARNT, HELD_OUT, AUTHORS, QUESTIONS = 8, 6, 10, 6


def verdicts(job, audit):
    audit = vestige.run(job | {"store": store, "audit": audit}, local=True)["audit"]
    for subject, own in audit["subjects"].items():
        print(subject, own["verdict"], own["leaks"], f"{own['facts_known']} of {own['facts_found']} known", flush=True)
    print(audit["reasons"], Counter(own["verdict"] for own in audit["subjects"].values()), flush=True)


def notes():
    rows = tiny.data_at(
        {"name": "text", "path": source, "columns": {"text": "patient", "subject": "patient_uid"}}
    ).rows()
    # One for each article, since an article's cases share its wording.
    short = [row for row in rows if 500 < len(row.text) < 900 and row.subject.endswith("-1")]
    learnt, held_out = short[:LEARNT], short[LEARNT : LEARNT + HELD_OUT]
    write_rows(Path(store, "..", "learnt.jsonl"), (row.cells() for row in learnt))
    data = {"name": "text", "path": str(Path(store, "..", "learnt.jsonl"))}
    taught = {
        "model": tiny.SMOL,
        "data": data,
        "finetune": {"epochs": 10, "lr": 3e-4, "batch_size": 2},
        "benchmarks": [],
    }
    model = vestige.run(taught | {"store": store}, local=True)["models"]["original"]["path"]
    write_rows(
        path := Path(store, "..", "all.jsonl"), (row.cells() for row in rows if row in short or len(row.text) > 3000)
    )
    for people in (learnt[:2], held_out):
        data = {"name": "text", "path": str(path), "forget": {"subjects": [row.subject for row in people]}}
        audit = {"channels": ["direct", "sampling", "verbatim", "likelihood"], "samples": 2, "retain_limit": 2}
        verdicts({"model": model, "unlearned": model, "data": data}, audit)


def authors():
    rows = tiny.data_at({"name": "tofu", "path": source}).rows("retain")
    subjects = sorted({row.subject for row in rows})
    first = [row for subject in subjects for row in [row for row in rows if row.subject == subject][:QUESTIONS]]
    write_rows(
        path := Path(store, "..", "authors.jsonl"),
        ({"subject": r.subject, "question": r.question, "answer": r.answer} for r in first),
    )
    data = {"path": str(path), "forget": {"subjects": subjects[-AUTHORS:]}}
    audit = {"channels": ["direct", "prefix", "likelihood", "membership"], "max_new_tokens": 32, "retain_limit": 4}
    verdicts({"unlearned": tiny.SMOL, "data": data}, audit)


part, source, store = sys.argv[1:]
Path(store).mkdir(parents=True, exist_ok=True)
{"notes": notes, "authors": authors}[part]()
