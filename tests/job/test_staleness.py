"""A result is what the job's code and settings say."""

import os
import subprocess
import sys
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import pytest
import torch

import tiny
from vestige import InputError, Method
from vestige.core.identity import identity
from vestige.core.provenance import code_digest
from vestige.job.load import load_job
from vestige.metrics.estimates import Measured
from vestige.results.schema import TrialResult
from vestige.training.needs import find_needs
from vestige.workflows.sweeps.ranking import Objective

MINE = "import helper\nfrom vestige_methods.npo import NPO\nclass Mine(NPO):\n    number = {} + helper.NUMBER\n"
JOB = {"model": "any", "data": tiny.COHORT}


def method_now(source=JOB):
    found = type(load_job(source, ["unlearn.method=mine:Mine"]).unlearn.method)
    return found.number, identity(found)


def test_the_code_that_runs_is_the_code_in_the_key(own_modules, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    Path("helper.py").write_text("NUMBER = 0")
    Path("mine.py").write_text(MINE.format(1))
    import_module("mine")
    # Within the same second and at the same size, as Python's bytecode cannot tell.
    before = Path("mine.py").stat()
    Path("mine.py").write_text(MINE.format(2))
    os.utime("mine.py", ns=(before.st_atime_ns, before.st_mtime_ns))
    first = method_now()
    assert first[0] == 2
    Path("helper.py").write_text("NUMBER = 5")
    with pytest.raises(InputError, match=r"helper\.py was edited after a job in this process used it"):
        method_now()
    Path("helper.py").write_text("NUMBER = 0")
    assert method_now() == first


def test_no_job_gets_a_module_of_the_same_name_from_another_folder(own_modules):
    for number in (1, 2):
        Path(str(number)).mkdir()
        Path(f"{number}/helper.py").write_text(f"NUMBER = {10 * number}")
        Path(f"{number}/mine.py").write_text(MINE.format(number))
        Path(f"{number}/job.yaml").write_text(str(JOB))
    assert method_now("1/job.yaml")[0] == 11
    with pytest.raises(InputError, match=r"1/mine\.py is imported already"):
        method_now("2/job.yaml")
    assert method_now("1/job.yaml")[0] == 11


def test_the_codes_digest_covers_files_that_are_not_python(tmp_path, monkeypatch):
    monkeypatch.setattr("vestige_methods.__path__", [str(tmp_path)])
    digests = set()
    for text in ("one", "two"):
        Path("general.txt").write_text(text)
        digests.add(code_digest.__wrapped__())
    assert len(digests) == 2


def test_a_script_that_is_edited_while_it_runs_is_refused():
    script = "from vestige.core.users_code import import_current\n{}import_current('__main__', [])\n"
    Path("same.py").write_text(script.format(""))
    Path("edited.py").write_text(script.format("open(__file__, 'w').write('NUMBER = 2')\n"))
    same, edited = (
        subprocess.run([sys.executable, name], capture_output=True, text=True) for name in ("same.py", "edited.py")
    )
    assert same.returncode == 0 and "was edited while it ran" in edited.stderr


LOSSES = {
    "mean": (lambda batch: batch.logprobs.mean(), False),
    "mean of examples": (lambda batch: batch.sums(batch.logprobs - batch.reference.logprobs).mean(), False),
    "function of a share": (lambda batch: batch.token_mean(batch.logprobs).exp(), False),
    "softmax over examples": (
        lambda batch: batch.example_mean(batch.sums(batch.logprobs).softmax(0) * batch.sums(batch.logprobs)),
        False,
    ),
    "share": (
        lambda batch: (
            batch.token_mean(batch.logits.logsumexp(-1))
            - batch.example_mean(batch.refusal.sums(batch.refusal.logprobs))
        ),
        True,
    ),
    "sum": (lambda batch: batch.logprobs.sum(), True),
    "noise": (lambda batch: batch.token_mean(batch.logprobs * torch.rand_like(batch.logprobs)), True),
}


@pytest.mark.parametrize("name", LOSSES)
def test_a_loss_must_add_up_over_the_parts_of_a_step(name):
    loss, adds_up = LOSSES[name]

    @dataclass(kw_only=True)
    class Own(Method):
        def forget_term(self, batch):
            return loss(batch)

    if adds_up:
        assert find_needs(Own(), 16, 4).current["forget"]
    else:
        with pytest.raises(InputError, match=r"token_mean.*example_mean"):
            find_needs(Own(), 16, 4)


@pytest.mark.parametrize(("listed", "left"), [(["qa", "tofu"], ["tofu"]), ({"qa": {"limit": 2}}, []), (None, [])])
def test_null_removes_a_benchmark(listed, left):
    assert list(load_job(JOB | {"benchmarks": listed}, ["benchmarks.qa=null"]).benchmarks) == left
    with pytest.raises(InputError, match="has no such one"):
        load_job(JOB | {"benchmarks": listed}, ["benchmarks.qq=null"])


def test_of_trials_that_all_leak_the_one_with_fewest_leaks_is_best():
    def trial(utility_loss, *recoveries):
        metrics = {f"audit/forget/{n}/recovery": Measured(value, None, None, 1) for n, value in enumerate(recoveries)}
        metrics["audit/forget/worst_recovery"] = Measured(max(recoveries), None, None, 1)
        return TrialResult({}, "ok", None, None, None, False, False, utility_loss, metrics, None)

    objective = Objective("audit/forget/worst_recovery", "minimize", "audit/retain/overall/hit", 0.1)
    assert objective.ranked(
        [trial(0, 1, 1, 1), trial(0.05, 0, 1, 0), trial(0.01, 1, 0.5, 0), trial(0.09, 0.9, 0.9, 0.9)]
    ) == [3, 1, 2, 0]
