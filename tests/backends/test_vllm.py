"""A real vLLM engine against the torch backend. Each engine lives in a process of its own, as in a run."""

import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

import layouts
import tiny
from vestige import Probe
from vestige.inference.backends.choice import why_no_vllm
from vestige.inference.runners import LocalModel
from vestige.runtime.devices import has_local_gpu
from vestige_benchmarks._judging import grade
from vestige_benchmarks._questions import ask, teacher_force
from vestige_benchmarks.datasets.cohort import Cohort

pytestmark = pytest.mark.vllm
_CHILD = """
import pickle, sys, pathlib
from vestige.runtime.on_ray.cluster import has_local_gpu
runner, probes = pickle.loads(pathlib.Path("work").read_bytes())
found = {probe.key: outcome for probe, outcome in runner.load(has_local_gpu(), 8)(probes)}
pathlib.Path("found").write_bytes(pickle.dumps([found[probe.key] for probe in probes]))
"""


def assert_backends_agree(path, rows, scored=24, **settings):
    assert why_no_vllm(has_local_gpu()) is None
    probes = [Probe(ask, {"question": row.question, "max_new_tokens": 24}) for row in rows]
    probes += [
        Probe(teacher_force, {"question": r.question, "answer": r.answer, "others": r.perturbed_answer})
        for r in rows[:scored]
    ]
    probes += [Probe(grade, {"prompt": row.question, "top": 5}) for row in rows[:scored]]
    probes.append(Probe(ask, {"question": "Who? " * 300, "max_new_tokens": 4}))
    settings |= {"max_length": 256}
    Path("work").write_bytes(pickle.dumps((LocalModel(tiny.model_at(path, **settings), "vllm"), probes)))
    subprocess.run([sys.executable, "-c", _CHILD], check=True)
    fast, reference = pickle.loads(Path("found").read_bytes()), tiny.outcomes(tiny.driver_for(path, **settings), probes)
    assert [outcome.status for outcome in fast] == ["ok"] * (len(probes) - 1) + ["too_long"]
    for one, other in zip(fast, reference, strict=True):
        for name, value in other.record.items():
            assert one.record[name] == (
                pytest.approx(value, abs=2e-3) if name in ("logprobs", "other_losses", "grade") else value
            )
    return [outcome.record["raw"] for outcome in fast[: len(rows)]]


def test_same_greedy_text_and_logprobs_on_smollm2(smol):
    texts = assert_backends_agree(
        smol, Cohort(patients=2).load(0).rows()[:12], 4, system_prompt="You are a helpful assistant."
    )
    assert len(set(texts)) > 8


def test_an_adapter_scores_the_same_in_a_new_process(taught):
    adapter = Path("adapter").absolute()
    tiny.train_here(tiny.task_for(taught, method="idk", lora={"r": 4}, epochs=30, lr=1e-2, batch_size=12), adapter)
    rows = Cohort(patients=8).load(0).rows("retain")[:24]
    texts = assert_backends_agree(adapter, rows)
    probes = [Probe(ask, {"question": row.question, "max_new_tokens": 24}) for row in rows]
    assert texts != [outcome.record["raw"] for outcome in tiny.outcomes(tiny.driver_for(taught), probes)]


def test_the_layouts_that_vllm_is_given_run_one_after_another_as_they_were_saved():
    """In one process, as in a local run. Between them, the two have shards, a tied head and rsLoRA."""
    made = [layouts.make(name, Path(name).absolute()) for name in ("shards", "rslora")]
    code = (
        "import json, sys, layouts, tiny, types\n"
        "from vestige.inference.runners import LocalModel\n"
        "from vestige.runtime.devices import free_memory, has_local_gpu\n"
        "for path in sys.argv[1:]:\n"
        "    driver = types.SimpleNamespace(run=LocalModel(tiny.model_at(path), 'vllm').load(has_local_gpu(), 8))\n"
        "    open(f'{path}.json', 'w').write(json.dumps(layouts.logprobs_on(driver)))\n"
        "    del driver\n"
        "    free_memory()\n"
    )
    tests = os.pathsep.join([str(Path(layouts.__file__).parent), *sys.path])
    subprocess.run(
        [sys.executable, "-c", code, *(path for path, _ in made)], env=os.environ | {"PYTHONPATH": tests}, check=True
    )
    for path, expected in made:
        assert json.loads(Path(f"{path}.json").read_text()) == pytest.approx(expected, abs=2e-3)


@pytest.mark.vllm
def test_the_audit_finds_the_same_on_both_backends(run_here, taught):
    audit = {"channels": ["direct", "likelihood", "membership"], "max_new_tokens": 16, "retain_limit": 8}
    data = tiny.COHORT | {"forget": {"subjects": ["p0001"]}}
    Path("strangers.txt").write_text("\n".join(f"Ada {letter}son" for letter in "BCDFGHJKLMNPQRSTVWX"))
    job = {"model": taught, "unlearned": taught, "data": data, "audit": audit | {"strangers": "strangers.txt"}}
    first, second = (run_here(job | {"engine": {"backend": name}, "store": name}) for name in ("vllm", "torch"))
    assert first["models"]["unlearned"]["backend"] == "vllm" and first["audit"]["verdict"] == "remembered"
    for name, channel in first["audit"]["channels"].items():
        other = second["audit"]["channels"][name]
        assert (channel["status"], channel["evidence"]) == (other["status"], pytest.approx(other["evidence"], abs=0.02))
