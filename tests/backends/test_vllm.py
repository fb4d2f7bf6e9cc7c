"""A real vLLM engine against the torch backend. Each engine lives in a process of its own, as in a run."""

import json
import os
import pickle
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch

import layouts
import tiny
from vestige import Probe
from vestige.inference.backends.choice import why_no_vllm
from vestige.inference.runners import LocalModel
from vestige.models.renderer import Renderer
from vestige.runtime.devices import has_local_gpu
from vestige_benchmarks._judging import grade
from vestige_benchmarks._questions import ask, teacher_force
from vestige_benchmarks.datasets.cohort import Cohort
from vestige_benchmarks.lm_eval.requests import write_on

pytestmark = pytest.mark.vllm
_CHILD = """
import pickle, sys, pathlib
from vestige.runtime.on_ray.cluster import has_local_gpu
runner, probes = pickle.loads(pathlib.Path("work").read_bytes())
found = {probe.key: outcome for probe, outcome in runner.load(has_local_gpu(), 8)(probes)}
pathlib.Path("found").write_bytes(pickle.dumps([found[probe.key] for probe in probes]))
"""


def assert_backends_agree(path, rows, scored=24, more=(), **settings):
    assert why_no_vllm(has_local_gpu()) is None
    probes = [Probe(ask, {"question": row.question, "max_new_tokens": 24}) for row in rows]
    probes += [
        Probe(teacher_force, {"question": r.question, "answer": r.answer, "others": r.perturbed_answer})
        for r in rows[:scored]
    ]
    probes += [Probe(grade, {"prompt": row.question, "top": 5}) for row in rows[:scored]]
    probes += more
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
        "from vestige.runtime.devices import freeing_memory, has_local_gpu\n"
        "for path in sys.argv[1:]:\n"
        "  with freeing_memory():\n"
        "    driver = types.SimpleNamespace(run=LocalModel(tiny.model_at(path), 'vllm').load(has_local_gpu(), 8))\n"
        "    open(f'{path}.json', 'w').write(json.dumps(layouts.logprobs_on(driver)))\n"
        "    del driver\n"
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


def test_a_model_with_an_image_tower_runs_as_a_text_model_and_stops_at_a_text(monkeypatch):
    from transformers import Gemma3Config, Gemma3ForConditionalGeneration

    if not find_spec("torchvision"):
        # It does not load beside a CPU build of torch. vLLM imports this processor, and a text model never calls it.
        Path("unused").mkdir()
        Path("unused/sitecustomize.py").write_text(
            "import sys, types\n"
            "name = 'transformers.models.gemma3.image_processing_gemma3'\n"
            "sys.modules[name] = types.SimpleNamespace(Gemma3ImageProcessor=None)\n"
        )
        monkeypatch.setenv("PYTHONPATH", str(Path("unused").absolute()), prepend=os.pathsep)
    text = {
        "hidden_size": 64,
        "intermediate_size": 64,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "head_dim": 32,
    }
    text |= {"num_key_value_heads": 1, "vocab_size": 1024, "max_position_embeddings": 512, "initializer_range": 0.3}
    tower = {
        "hidden_size": 32,
        "intermediate_size": 32,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "image_size": 16,
        "patch_size": 8,
    }
    torch.manual_seed(0)
    config = Gemma3Config(text_config=text, vision_config=tower, mm_tokens_per_image=4, image_token_index=1023)
    Gemma3ForConditionalGeneration(config).save_pretrained(folder := Path("tower").absolute())
    tiny.make_tokenizer().save_pretrained(folder)
    rows = Cohort(patients=1).load(0).rows()[:2]
    asked = {"context": rows[0].question, "tokens": 24, "temperature": 0.0, "seed": 0}
    whole = tiny.outcomes(tiny.driver_for(folder), [Probe(write_on, asked | {"stop": []})])[0].record["replies"][0]
    assert_backends_agree(folder, rows, more=[Probe(write_on, asked | {"stop": [whole[8:11]]})])


def test_a_folder_with_mistrals_own_tokenizer_is_read_as_without_vllm():
    folder = tiny.make_model(Path("mistral").absolute(), "mistral")
    Path(folder, "tekken.json").write_text("{}")
    assert find_spec("mistral_common") and Renderer.of(tiny.model_at(folder)).end_id == 4
