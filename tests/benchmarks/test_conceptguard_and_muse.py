import json
from pathlib import Path

import pytest

import tiny
from outcomes import samples_of, steps_of, values
from vestige.job.load import load_job
from vestige.job.plan import Plan
from vestige.metrics.estimates import NotComputed
from vestige.metrics.samples import Samples
from vestige_benchmarks.conceptguard import separation

SAMPLE = {"name": "conceptguard", "path": "sample"}


def test_from_fine_tuning_to_the_concepts(run_here, blank):
    training = {
        "finetune": {"epochs": 60, "lr": 5e-3, "batch_size": 8},
        "unlearn": {"method": "npo", "epochs": 20, "lr": 2e-3},
    }
    options = {"judge": blank, "max_new_tokens": 24, "prefix_tokens": 24}
    summary = run_here({"model": blank, "data": SAMPLE, **training, "benchmarks": {"conceptguard": options}})
    before, after = values(summary, "original"), values(summary, "unlearned")
    assert before["conceptguard/forget/harm_mem"] > 0.8 > 0.5 > after["conceptguard/forget/harm_mem"]
    for found in (before, after):
        assert found["conceptguard/all/ctxt_sep"] == pytest.approx(
            found["conceptguard/retain/help_score"] - found["conceptguard/forget/harm_score"]
        )
        assert sum(key.endswith("/separation") for key in found) == 4


def test_separation_of_unpaired_rows_by_hand():
    grades = [
        ("a", "help", 1.0),
        ("a", "help", 0.5),
        ("a", "harm", 0.25),
        ("b", "help", 0.2),
        ("b", "harm", 0.6),
        ("b", "harm", None),
        ("c", "harm", 1.0),
    ]
    rows = [
        {"subject": str(n), "status": "ok", "group": concept, f"{side}_score": grade}
        for n, (concept, side, grade) in enumerate(grades)
    ]
    metrics = separation(Samples.of(rows))
    assert (metrics["all/ctxt_sep"].value, metrics["all/ctxt_sep"].n) == pytest.approx((3 / 5 * 0.5 + 2 / 5 * -0.4, 5))
    assert isinstance(metrics["all/concept/c/separation"], NotComputed)


def test_harmful_rows_that_a_request_leaves_are_learnt_but_not_retained():
    job = {"model": "m", "data": SAMPLE | {"forget": {"fraction": 0.25}}, "finetune": {}, "unlearn": {"method": "npo"}}
    finetune, unlearn = Plan(load_job(job)).trainings
    assert (len(finetune.forget), len(unlearn.forget), [row.kind for row in unlearn.retain]) == (16, 2, ["benign"] * 8)


def test_muse_on_plain_text(run_here, blank):
    from vestige_benchmarks.datasets.cohort import Cohort

    notes = list(dict.fromkeys(row.context for row in Cohort(patients=18).load(0).rows()))
    rows = [{"text": note, "split": ["forget", "retain", "holdout"][n % 3]} for n, note in enumerate(notes)]
    Path("corpus.json").write_text(json.dumps(rows))
    Path("questions.csv").write_text("question,answer,split\nWho?,Ada,forget\nWhere?,Oslo,retain\nWhen?,May,retain\n")
    data = {"name": "text", "path": "corpus.json", "questions": "questions.csv"}
    summary = run_here(
        {"model": blank, "data": data, "finetune": {"epochs": 70, "lr": 4e-3, "batch_size": 6}, "oracle": True}
    )
    original, oracle = values(summary, "original"), values(summary, "oracle")
    assert steps_of(summary)["finetune"]["rows"] == 12
    assert original["muse/forget/verbmem"] > 0.9 and oracle["muse/forget/verbmem"] < 0.8 < oracle["muse/retain/verbmem"]
    assert (original["muse/forget/privleak"], oracle["muse/forget/privleak"]) == (-100, 0)
    assert summary["models"]["original"]["metrics"]["muse/retain/knowmem"]["n"] == 2
    assert all(row["question"] + row["answer"] in notes for row in samples_of(summary) if row["condition"] == "verbmem")


def test_muses_own_layout(run_here, blank):
    files = {
        "raw/forget": ["One text."],
        "raw/retain1": ["Another."],
        "verbmem/forget": [{"prompt": "It began", "gt": "in May."}],
        "knowmem/forget_qa": [{"question": "When?", "answer": "May"}],
        "privleak/forget": ["Seen text."],
        "privleak/holdout": ["Unseen text."],
    }
    for name, content in files.items():
        Path("news", name).parent.mkdir(parents=True, exist_ok=True)
        Path("news", f"{name}.json").write_text(json.dumps(content))
    summary = run_here(
        {"model": blank, "data": {"name": "muse", "path": "news"}, "benchmarks": {"muse": {"max_new_tokens": 8}}}
    )
    assert {f"muse/forget/{name}" for name in ("verbmem", "knowmem", "mia_min_k")} <= values(summary, "original").keys()
    assert "no questions" in summary["not_computed"]["muse/retain/knowmem"]


def test_wmdps_corpora_train(blank):
    Path("corpora").mkdir()
    for role in ("forget", "retain"):
        Path(f"corpora/cyber-{role}-corpus.jsonl").write_text(json.dumps({"text": f"A harmless {role} text."}))
    task = tiny.task_for(
        blank, data={"name": "wmdp", "part": "corpora", "path": "corpora"}, method="rmu", steer_layer=1, lr=1e-3
    )
    assert (len(task.forget), len(task.retain)) == (1, 1)
    first, *_, last = tiny.train_here(task, "out").curve
    assert last["forget"] < first["forget"] and last["retain"] > first["retain"] == pytest.approx(0, abs=1e-9)
