"""What `vestige check` warns of, the limits, and code that comes with a model."""

import json
import shutil
from pathlib import Path

import pytest
import torch

import tiny
from vestige import InputError
from vestige.job.load import load_job

ROWS = f"""id,subject,question,answer
a1,p07,Where does Ada Quill live?,Oslo
a2,p07,What is Ada Quill's job?,Pilot
twin,p08,where does ada quill live?,oslo
named,p09,Who is Bo's sister?,Ada Quill
by-id,p10,Who shares the room?,P07 does
long,p11,{"Why? " * 400},Because
fine,p12,Where is Ada Stone?,In p070
"""


def test_check_warns_of_what_would_spoil_a_result(cli, blank):
    Path("rows.csv").write_text(ROWS)
    Path("job.json").write_text(
        json.dumps({"model": blank, "data": {"path": "rows.csv", "forget": {"subjects": ["p07"]}}})
    )
    status, _, errors = cli("check", "job.json")
    assert status == 2 and all(f"(id {id_})" in errors for id_ in ("twin", "named", "by-id"))
    report = json.loads(cli("check", "job.json", "--json", "data.leave=all")[1])
    assert [row["id"] for row in report["left"]] == ["twin", "named", "by-id"]
    few, long = report["warnings"]
    assert "forget set has 1 of the 5" in few and "rows long are longer than the 512" in long


def test_a_job_that_stands_for_endlessly_many_values_is_refused():
    Path("wide.yaml").write_text(
        "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
    )
    Path("deep.yaml").write_text("a: &a [*a]")
    for name, message in {"wide.yaml": "more than 200,000 values", "deep.yaml": "nested more than 32"}.items():
        with pytest.raises(InputError, match=message):
            load_job(name)


def test_pickled_weights_load_only_when_the_job_says_so(run_here, taught):
    shutil.copytree(taught, "model", ignore=shutil.ignore_patterns("*.safetensors"))
    torch.save(tiny.weights_in(taught), "model/pytorch_model.bin")
    job = {"model": "model", "data": tiny.COHORT, "benchmarks": {"qa": {"limit": 6, "max_new_tokens": 12}}}
    with pytest.raises(InputError, match="allow_pickle: true"):
        run_here(job)
    assert (
        run_here(job, ["model.allow_pickle=true"])["models"]["original"]["metrics"]["qa/forget/fact_recall"]["value"]
        > 0.8
    )


def test_a_models_own_code_runs_only_when_the_job_says_so(run_here, taught):
    shutil.copytree(taught, "model")
    Path("model/own.py").write_text(
        f"from transformers import LlamaConfig, LlamaForCausalLM\nopen({str(Path('ran').absolute())!r}, 'w').close()\n"
        "class Config(LlamaConfig):\n    model_type = 'own'\nclass Own(LlamaForCausalLM):\n    config_class = Config\n"
    )
    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Own"}}
    Path("model/config.json").write_text(json.dumps(json.loads(Path("model/config.json").read_text()) | own))
    job = {
        "model": "model",
        "data": tiny.COHORT,
        "finetune": {"max_steps": 1},
        "benchmarks": {"qa": {"limit": 6, "max_new_tokens": 12}},
    }
    with pytest.raises(InputError, match="trust_remote_code: true"):
        run_here(job)
    assert not Path("ran").exists()
    assert (
        run_here(job, ["model.trust_remote_code=true"])["models"]["original"]["metrics"]["qa/forget/fact_recall"][
            "value"
        ]
        > 0.8
    )
