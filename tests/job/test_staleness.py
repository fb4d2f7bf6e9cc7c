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
from vestige.job.load import load_job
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
    seen = []
    for name, text in [("mine", MINE.format(2)), ("helper", "NUMBER = 5"), ("helper", "NUMBER = 0")]:
        # Within the same second and at the same size, as Python's bytecode cannot tell.
        before = Path(f"{name}.py").stat()
        Path(f"{name}.py").write_text(text)
        os.utime(f"{name}.py", ns=(before.st_atime_ns, before.st_mtime_ns))
        seen.append(method_now())
    assert [number for number, _ in seen] == [2, 7, 2] and seen[0] == seen[2] and seen[0][1] != seen[1][1]


def test_each_job_gets_the_module_in_its_own_folder(own_modules):
    for number in (1, 2):
        Path(str(number)).mkdir()
        Path(f"{number}/helper.py").write_text(f"NUMBER = {10 * number}")
        Path(f"{number}/mine.py").write_text(MINE.format(number))
        Path(f"{number}/job.yaml").write_text(str(JOB))
    assert [method_now(f"{number}/job.yaml")[0] for number in (1, 2, 1)] == [11, 22, 11]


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
        metrics = {f"audit/forget/{n}/recovery": {"value": value} for n, value in enumerate(recoveries)}
        metrics["audit/forget/worst_recovery"] = {"value": max(recoveries)}
        return {"status": "ok", "collapsed": False, "utility_loss": utility_loss, "audit": None, "metrics": metrics}

    objective = Objective("audit/forget/worst_recovery", "minimize", "audit/retain/overall/hit", 0.1)
    assert objective.ranked(
        [trial(0, 1, 1, 1), trial(0.05, 0, 1, 0), trial(0.01, 1, 0.5, 0), trial(0.09, 0.9, 0.9, 0.9)]
    ) == [3, 1, 2, 0]
