from pathlib import Path

import pytest
import yaml

from vestige import InputError
from vestige.job.load import load_job
from vestige.results.report.figures import pareto_front

JOB = {"model": "some/model", "data": {"name": "cohort"}, "unlearn": {"method": "npo", "beta": 0.3, "epochs": 2}}


def trials(sweep, *overrides):
    return load_job(JOB | {"sweep": sweep}, overrides).trials


def test_a_setting_of_one_method_makes_no_trials_of_another():
    found = trials({"grid": {"unlearn.method": ["npo", "rmu"], "unlearn.c": [2, 6]}})
    assert [trial.name for trial in found] == ["npo", "rmu c=2", "rmu c=6"]
    assert (found[0].job.unlearn.method.beta, found[2].job.unlearn.method.retain_loss) == (0.3, "hidden")


def test_cases_cross_with_the_grid_and_overrides_reach_it():
    found = trials(
        {"cases": [{"seed": 1}, {"data.patients": 7}], "grid": {"unlearn.lr": [1]}},
        "sweep.grid.unlearn.lr=[1e-5, 5e-05]",
    )
    assert [(t.job.seed, t.job.data.source.patients, t.params["unlearn.lr"]) for t in found] == [
        (1, 100, 1e-5), (1, 100, 5e-5), (0, 7, 1e-5), (0, 7, 5e-5)
    ]  # fmt: skip


def test_the_saved_job_says_the_same_from_another_folder():
    Path("a/model").mkdir(parents=True)
    Path("a/job.yaml").write_text(
        "model: model\ndata: {path: rows.csv}\nunlearn: {epochs: 2}\n"
        "sweep: {grid: {unlearn.method: [npo, rmu], data.forget.subjects: [[007], [no]]}}"
    )
    given = load_job("a/job.yaml")
    Path("job.yaml").write_text(yaml.safe_dump(given.as_given(), sort_keys=False))
    assert load_job("job.yaml").trials == given.trials
    assert given.trials[0].params["data.forget.subjects"] == ["007"]


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        ({"grid": {"unlearn.betta": [1]}}, "Did you mean 'beta'"),
        ({"cases": [{"unlearn.method": "rmu", "unlearn.beta": 1}]}, "Unknown key 'unlearn.beta'"),
        ({"grid": {"unlearn.lr": []}}, "must be a list of values"),
        ({"grid": {"store": ["a"]}}, "cannot be swept"),
        ({"grid": {key: list(range(1, 100)) for key in ("seed", "unlearn.epochs", "unlearn.lr")}}, "970,299 trials"),
        ({"search": {"unlearn.lr": {"low": 0, "high": 1}}, "budget": 3}, "lr must be above 0"),
        ({"search": {"unlearn.lr": [1]}}, "go together"),
        ({"keep": 1}, "needs a grid"),
    ],
)
def test_bad_sweeps(sweep, message):
    with pytest.raises(InputError, match=message):
        trials(sweep)


def test_a_method_may_be_spelt_as_in_its_paper():
    assert type(trials({"grid": {"unlearn.method": ["SimNPO"]}})[0].job.unlearn.method).__module__.endswith(".simnpo")


def test_the_pareto_front():
    assert pareto_front([(0.5, 0.9), (0.1, 0.2), (0.6, 0.8), (0.1, 0.5), (0.9, 1.0)]) == [3, 0, 4]
