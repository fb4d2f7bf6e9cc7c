"""An answer that reached the token limit without the fact is no evidence of forgetting."""

import numpy as np
import pytest
from vestige.audit.evidence import Evidence
from vestige.audit.floors import against_floors

import tiny
from vestige.audit.verdict import first_verdict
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
    assert any(reason.startswith("direct: 100% of the answers were cut off") for reason in found["reasons"])


@pytest.mark.parametrize(
    ("cut", "verdict"),
    [([], "forgotten"), ([0, 80], "forgotten"), (range(8), "inconclusive"), (range(0, 800, 8), "inconclusive")],
)
def test_answers_that_were_cut_off_bar_the_verdict_if_they_could_change_it(cut, verdict):
    ids, zeros, cut_off = list(map(str, range(800))), np.zeros(800), np.zeros(800)
    cut_off[list(cut)] = 1
    evidence = Evidence(ids, [str(n // 8) for n in range(800)], zeros, zeros + 1, zeros, "oracle", cut_off=cut_off)
    assert first_verdict(against_floors({"direct": evidence}, 0.1, 3)) == verdict


def test_the_scores_are_gathered_once_however_many_subjects_there_are(monkeypatch):
    calls, stack, ids = [], np.stack, list(map(str, range(50)))
    monkeypatch.setattr(np, "stack", lambda *parts: calls.append(1) or stack(*parts))
    evidence = Evidence(ids, ids, np.full(50, 0.25), np.ones(50), np.zeros(50), "chance")
    assert [evidence.recovery_of(subject) for subject in ids] == [0.25] * 50 and len(calls) == 1
