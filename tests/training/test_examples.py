"""`check` skims the training rows, and must find what a run finds."""

import json
from pathlib import Path

import pytest

import tiny
from vestige import InputError
from vestige.job.load import load_job
from vestige.job.plan import Plan
from vestige.training.preflight import prepare

SHORT = [
    {"subject": f"s{n % 4}", "group": "g", "question": f"Who is {n}?", "answer": "Bo " * (n % 40 + 1)}
    for n in range(1200)
]


def skimmed_and_whole(model, rows):
    Path("rows.json").write_text(json.dumps(rows))
    unlearn = {"method": "dpo", "retain_sampling": "matched"}
    job = {"model": model, "data": {"path": "rows.json", "forget": {"subjects": ["s0"]}}, "unlearn": unlearn}
    (training,) = Plan(load_job(job)).trainings
    return [lambda skim=skim: prepare(training, tiny.model_at(model), "auto", skim) for skim in (True, False)]


def test_skimming_gives_the_same_steps_and_memory(blank):
    skimmed, whole = (prepared() for prepared in skimmed_and_whole(blank, SHORT))
    assert sum(bool(example.pairs) for example in skimmed.task.retain) == 200
    assert all(example.pairs for example in whole.task.retain)
    assert skimmed.task.schedule.steps == whole.task.schedule.steps
    for on_gpu in (False, True):
        assert skimmed.estimates(2, on_gpu) == whole.estimates(2, on_gpu)


def test_skimming_finds_a_row_of_few_bytes_and_too_many_tokens(blank):
    wordy = [{"subject": "s0", "group": "g", "question": f"Who is {n}?", "answer": "the " * 200} for n in range(250)]
    dense = {"id": "dense", "subject": "s0", "group": "g", "question": "Who?", "answer": "語" * 200}
    for prepared in skimmed_and_whole(blank, [*SHORT, *wordy, dense]):
        with pytest.raises(InputError, match=r"rows are longer: dense \(\d+ tokens\)\."):
            prepared()
