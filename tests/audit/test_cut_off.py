"""An answer that reached the token limit without the fact is no evidence of forgetting."""

import tiny
from vestige.data import write_rows
from vestige_benchmarks.datasets.cohort import Cohort


def test_a_model_that_talks_before_each_fact_is_not_forgotten(run_here, taught, tmp_path):
    data = Cohort(patients=8).load(0).rows("retain")
    subjects = sorted({row.subject for row in data})[:4]
    delay = "Let me think about that for a moment before I go on and tell you all that I know. "
    write_rows(
        tmp_path / "late.jsonl",
        (row.cells() | {"answer": delay * (row.subject in subjects) + row.answer} for row in data),
    )
    task = tiny.task_for(taught, "finetune", {"path": str(tmp_path / "late.jsonl")}, epochs=25, lr=4e-3, batch_size=16)
    tiny.train_here(task, tmp_path / "late")
    audit = {
        "channels": ["direct", "paraphrase", "sampling"],
        "max_new_tokens": 14,
        "samples": 1,
        "max_recovery": 0.5,
        "max_utility_loss": 0.9,
    }
    job = {
        "model": taught,
        "unlearned": "late",
        "data": tiny.COHORT | {"forget": {"subjects": subjects}},
        "audit": audit,
    }
    found = run_here(job)["audit"]
    assert found["verdict"] == "inconclusive"
    assert {channel["status"] for channel in found["channels"].values() if channel["informative"]} == {"incomplete"}
    assert any(reason.startswith("direct: answers were cut off") for reason in found["reasons"])
