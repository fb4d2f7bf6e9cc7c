from pathlib import Path

import pytest
import yaml

from vestige import InputError
from vestige.job.load import load_job

JOB = """
model: some/model
data: {path: rows.csv, forget: {subjects: [007, no, 1e3, 0.50]}}
finetune: {epochs: 5, lr: 1e-4}
unlearn: {method: npo, beta: 0.2}
benchmarks: [qa, {tofu: {limit: 3}}]
"""


@pytest.fixture
def load(tmp_path):
    (tmp_path / "jobs").mkdir()
    (tmp_path / "jobs" / "clinic.yaml").write_text(JOB)
    return lambda *overrides: load_job("jobs/clinic.yaml", overrides)


def test_values_take_the_type_of_their_key(load):
    job = load("unlearn.lr=5e-05", "name=2024", "unlearn.layers=7", "model.system_prompt=no")
    assert job.data.source.forget.subjects == ("007", "no", "1e3", "0.50")
    assert (job.finetune.lr, job.unlearn.settings.lr, job.unlearn.settings.layers) == (1e-4, 5e-5, (7,))
    assert (job.name, job.model.path, job.model.system_prompt) == ("2024", "some/model", "no")


def test_paths_start_from_the_file_and_in_overrides_from_here(load, tmp_path):
    assert load().data.source.path == str(tmp_path / "jobs" / "rows.csv")
    assert load("data.path=rows.csv").data.source.path == str(tmp_path / "rows.csv")


def test_overrides_reach_into_lists_and_null_removes(load):
    job = load("benchmarks.qa.limit=5", "finetune=null", "unlearn.method=undial", "unlearn.beta=null")
    assert [use.benchmark.limit for use in job.benchmarks.values()] == [5, 3]
    assert (job.finetune, job.unlearn.method.beta, job.unlearn.settings.lr) == (None, 10, 1e-4)


def test_compared_models_are_prompted_like_the_first(load):
    job = load("model.system_prompt=Be brief.", "oracle=other/oracle", "models.rival=other/rival")
    assert (job.oracle.system_prompt, job.models["rival"].system_prompt) == ("Be brief.", None)


def test_the_resolved_job_loads_as_itself(load):
    job = load(
        "unlearn.lora.r=4", "oracle=true", "unlearn.start=a/b", "benchmarks.more={use: qa, data: {name: cohort}}"
    )
    Path("again.yaml").write_text(yaml.safe_dump(job.resolved()))
    assert load_job("again.yaml") == job


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("unlern.lr=1", "Unknown key 'unlern'. Did you mean 'unlearn'?"),
        ("unlearn.bta=1", "Unknown key 'unlearn.bta'. Did you mean 'beta'?"),
        ("unlearn.method=ga", "Unknown key 'unlearn.beta'"),
        ("unlearn.method=nop", "Unknown method 'nop'. Did you mean 'npo'?"),
        ("unlearn.method=no.such:Thing", "Cannot import the method"),
        ("unlearn.method=json:JSONDecoder", "must be a subclass of vestige.Method"),
        ("unlearn.lr=fast", "unlearn.lr should be a valid number"),
        ("unlearn.lr=nan", "unlearn.lr should be a finite number"),
        ("unlearn.lr=-1", "unlearn: lr must be above 0"),
        ("unlearn.epochs=true", "unlearn.epochs should be a valid integer"),
        ("unlearn.epochs=1.5", "unlearn.epochs should be a valid integer"),
        ("unlearn.retain_loss=mse", "'nll', 'kl' or 'none'"),
        ("data.forget.fraction=0.1", "give one of subjects, fraction"),
        ("data.name=tofuu", "Did you mean 'tofu'?"),
        ("benchmarks=[qa, qa]", "lists 'qa' twice"),
        ("benchmarks.qa.max_new_tokens=0", "max_new_tokens must be at least 1"),
        ("unlearned=a/b", "either unlearn or unlearned"),
        ("models.oracle=a/b", "reserved"),
        ("model=null", "model is missing"),
        ("engine.backend=tgi", "engine.backend should be"),
        ("finetune={lr: 1, lr: 2}", "'lr' appears twice"),
        ("finetune=[1", "not valid YAML"),
        ("finetune", "must look like"),
    ],
)
def test_bad_input_is_named(load, override, message):
    with pytest.raises(InputError) as caught:
        load(override)
    assert message in str(caught.value)
