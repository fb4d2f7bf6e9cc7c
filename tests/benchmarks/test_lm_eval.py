"""The `lm_eval` benchmark against the harness's own `hf` model."""

from pathlib import Path

import pytest

import tiny
from harness_tasks import by_the_harness, disagreements, write_tasks
from outcomes import samples_of, values
from vestige import Generate, InputError, Probe
from vestige_benchmarks.datasets.cohort import Cohort


@pytest.fixture
def model():
    """With no chat template, whose end of a turn would stop our answers and not the harness's."""
    Path("tasks").mkdir()
    rows = Cohort(patients=2).load(0).rows("retain")
    write_tasks(
        "tasks",
        (
            {"question": r.question, "choices": [r.answer, *r.perturbed_answer], "answer": n % 4}
            for n, r in enumerate(rows)
        ),
    )
    return tiny.make_model(Path("model").absolute(), template=None, initializer_range=0.3)


def test_it_agrees_with_the_harness_row_by_row_and_reuses_its_answers(run_here, model):
    tasks = ["picks", "write", "read"]
    job = {"model": model, "benchmarks": {"lm_eval": {"tasks": tasks, "include_path": "tasks"}}}
    summary, theirs = run_here(job), by_the_harness(model, "tasks", tasks, 4)
    assert len(samples_of(summary)) == 4 * 12 and disagreements(samples_of(summary), theirs) == []
    expected = {
        f"lm_eval/{task}/{key.partition(',')[0]}": value
        for task, own in theirs["results"].items()
        for key, value in own.items()
        if "," in key and "stderr" not in key
    }
    assert expected.keys() >= {"lm_eval/picks/acc", "lm_eval/write/exact_match", "lm_eval/read/bits_per_byte"}
    assert {key: values(summary, "original")[key] for key in expected} == pytest.approx(expected, rel=1e-3)
    assert all(step["cached"] for step in run_here(Path(summary["path"], "job.yaml"))["steps"])
    with pytest.raises(InputError, match=r"include_path: .* is not a folder"):
        run_here(job, {"benchmarks.lm_eval.include_path": "nowhere"})


def until(stop):
    return vars((yield Generate([{"role": "user", "content": "Where does Ada live?"}], 24, stop=stop)))


def test_an_answer_ends_before_its_first_stop_text(taught):
    driver = tiny.driver_for(taught)
    whole = tiny.outcomes(driver, [Probe(until, {"stop": []})])[0].record
    cut = tiny.outcomes(driver, [Probe(until, {"stop": ["absent", whole["raw"][6:10]]})])[0].record
    assert cut["raw"] == whole["raw"][:6] and cut["tokens"] < whole["tokens"] and not cut["at_limit"]
