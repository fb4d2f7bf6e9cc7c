"""Every layout of saved weights gives the probabilities of transformers and peft themselves, or is refused."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

import layouts
import tiny
from vestige import InputError
from vestige.inference.backends.choice import choose_backend
from vestige.models.inspection import inspect_model
from vestige.models.renderer import Renderer
from vestige.training.saving import save_merged


def inspected(path):
    model = tiny.model_at(path)
    return inspect_model(model, Renderer.of(model))


def refusal(cli, path, **more):
    Path("job.json").write_text(json.dumps({"model": str(path), "data": tiny.COHORT} | more))
    status, _, errors = cli("check", "job.json")
    assert status == 2 and errors.count("\n") == 1 and str(Path(path).absolute()) in errors, errors
    return errors


def edit_weights(folder, change):
    (path,) = Path(folder).glob("*.safetensors")
    save_file(change(load_file(path)), path, {"format": "pt"})


def edit_config(path, **changes):
    Path(path).write_text(json.dumps(json.loads(Path(path).read_text()) | changes))


@pytest.mark.parametrize("name", layouts.LAYOUTS)
def test_a_run_and_an_export_give_the_probabilities_of_the_saved_model(name):
    path, expected = layouts.make(name, Path(name).absolute())
    assert (inspected(path).why_no_vllm is None) == (name in layouts.ON_VLLM)
    assert layouts.logprobs_on(tiny.driver_for(path)) == pytest.approx(expected, abs=1e-3)
    if (files := tiny.model_at(path).files).base:
        from transformers import AutoModelForCausalLM

        save_merged(files, Path("merged"))
        assert layouts.logprobs_of(AutoModelForCausalLM.from_pretrained("merged")) == pytest.approx(expected, abs=1e-3)
        assert inspected(Path("merged").absolute()).why_no_vllm is None


@pytest.mark.parametrize("family", ["gpt2", "gpt_neox", "mixtral", "qwen2_moe", "gemma2", "bloom"])
def test_families_whose_tensors_transformers_renames_are_accounted_for(family):
    experts = {
        "num_experts": 2,
        "num_experts_per_tok": 1,
        "moe_intermediate_size": 8,
        "shared_expert_intermediate_size": 8,
    }
    path = tiny.make_model(Path("model").absolute(), family, width=16, **(experts if family == "qwen2_moe" else {}))
    assert inspected(path).why_no_vllm is None


BROKEN_ADAPTERS = {
    "compiled": (lambda saved: {f"_orig_mod.{name}": each for name, each in saved.items()}, "_orig_mod"),
    "wrapped": (
        lambda saved: {n.replace("model.layers", "language_model.model.layers"): t for n, t in saved.items()},
        "language_model",
    ),
    "empty": (lambda saved: {}, "ZeRO-3"),
    "hollow": (lambda saved: {name: torch.empty(0) for name in saved}, "ZeRO-3"),
    "one layer short": (lambda saved: {n: t for n, t in saved.items() if "layers.1." not in n}, "lacks the weights"),
    "one module more": (
        lambda saved: saved | {n.replace("q_proj", "o_proj"): t.clone() for n, t in saved.items()},
        "o_proj",
    ),
}


@pytest.mark.parametrize("name", BROKEN_ADAPTERS)
def test_an_adapter_that_would_not_be_applied_is_refused(cli, name):
    path, _ = layouts.make("lora", Path("lora").absolute())
    edit_weights(path, BROKEN_ADAPTERS[name][0])
    assert BROKEN_ADAPTERS[name][1] in refusal(cli, path)


@pytest.mark.parametrize("setting", [{"init_lora_weights": "pissa_niter_4"}, {"alora_invocation_tokens": [5]}])
def test_an_adapter_that_cannot_be_repeated_is_refused(cli, setting):
    path, _ = layouts.make("lora", Path("lora").absolute())
    edit_config(f"{path}/adapter_config.json", **setting)
    assert "adapter" in refusal(cli, path)


def test_an_adapter_with_added_tokens_is_refused(cli, blank):
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForCausalLM

    base = AutoModelForCausalLM.from_pretrained(blank)
    base.resize_token_embeddings(1030, mean_resizing=False)
    get_peft_model(base, LoraConfig(r=2, target_modules=["q_proj"])).save_pretrained(
        "added", save_embedding_layers=True
    )
    assert "adding tokens" in refusal(cli, "added")


@pytest.mark.parametrize(
    ("saved", "claimed", "named"),
    [
        ({"attention_bias": True}, {"attention_bias": False}, "bias"),
        ({}, {"num_hidden_layers": 2}, "layers.2"),
        ({}, {"intermediate_size": 8}, "other shapes"),
    ],
)
def test_weights_that_the_configuration_leaves_out_are_refused(cli, run_here, store, saved, claimed, named):
    tiny.make_model("model", width=16, **saved)
    edit_config("model/config.json", **claimed)
    assert named in refusal(cli, "model")
    with pytest.raises(InputError, match=named):
        run_here("job.json")
    assert not list(store.glob("runs/*"))


def test_a_compiled_checkpoint_and_one_that_is_cut_short_are_refused(cli, blank):
    shutil.copytree(blank, "model")
    edit_weights("model", lambda saved: {f"_orig_mod.{name}": each for name, each in saved.items()})
    assert "not compiled" in refusal(cli, "model")
    Path("model/model.safetensors").write_bytes(Path(blank, "model.safetensors").read_bytes()[:-9])
    assert "damaged" in refusal(cli, "model")


def test_two_models_in_one_folder_are_refused(cli):
    sharded, _ = layouts.make("shards", Path("shards").absolute())
    adapter, _ = layouts.make("lora", Path("lora").absolute())
    shutil.copy("lora/base/model.safetensors", sharded)
    assert "model.safetensors and the shards model-00001" in refusal(cli, sharded)
    Path(sharded, "model.safetensors").unlink()
    next(Path(sharded).glob("model-00002*")).unlink()
    assert "lacks the shards model-00002" in refusal(cli, sharded)
    shutil.copytree("lora/base", adapter, dirs_exist_ok=True)
    assert "both an adapter" in refusal(cli, adapter)
    Path(adapter, "adapter_config.json").unlink()
    assert "no adapter_config.json" in refusal(cli, adapter)


def test_an_adapter_on_another_base_than_the_jobs_model_is_named(cli, taught, store):
    adapter, _ = layouts.make("lora", Path("lora").absolute())
    base = str(Path("lora/base").absolute())
    job = {
        "model": taught,
        "unlearned": adapter,
        "data": tiny.COHORT,
        "benchmarks": {"qa": {"limit": 1, "max_new_tokens": 2}},
    }
    Path("job.json").write_text(json.dumps(job))
    output = cli("run", "--local", "--json", "job.json", f"base={base}")[1]
    assert json.loads(output)["models"]["unlearned"]["base"] == base


@pytest.mark.parametrize("name", ["pissa", "dora"])
def test_vllm_is_refused_for_an_adapter_that_it_cannot_apply_and_auto_takes_torch(cli, monkeypatch, name):
    path, _ = layouts.make(name, Path(name).absolute())
    assert "Use the torch backend" in refusal(cli, path, engine={"backend": "vllm"})
    monkeypatch.setattr("vestige.inference.backends.choice.why_no_vllm", lambda _: None)
    assert choose_backend("auto", False, tiny.model_at(path).files, inspected(path)) == "torch"


def test_training_from_an_adapter_on_a_tied_head_starts_from_that_model():
    path, expected = layouts.make("tied head", Path("tied").absolute())
    tiny.train_here(tiny.task_for(path, "finetune", max_steps=1, lr=1e-12), Path("next").absolute())
    assert layouts.logprobs_on(tiny.driver_for(Path("next").absolute())) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("name", ["lora", "rslora", "patterns", "dora"])
def test_a_lora_on_a_plain_adapter_is_one_adapter_that_equals_both_merged(name, monkeypatch):
    path, before = layouts.make(name, Path(name).absolute())
    task = tiny.task_for(path, "finetune", max_steps=3, lr=1e-2, lora={"r": 2}, layers=[1])
    tiny.train_here(task, stacked := Path("stacked").absolute())
    monkeypatch.setattr("vestige.training.saving.can_stack", lambda *_: False)
    tiny.train_here(task, merged := Path("merged").absolute())
    assert (stacked / "adapter_config.json").exists() == (name in layouts.ON_VLLM)
    assert not (merged / "adapter_config.json").exists() and not inspected(str(stacked)).why_no_vllm
    own, plain = (layouts.logprobs_on(tiny.driver_for(each)) for each in (stacked, merged))
    assert own == pytest.approx(plain, abs=1e-4) and own != pytest.approx(before, abs=1e-2)
