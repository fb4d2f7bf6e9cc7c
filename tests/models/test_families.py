"""Newer families, on tiny models, against transformers and peft themselves."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

import layouts
import tiny
from vestige import Probe
from vestige.models.inspection import inspect_model
from vestige.models.network import Pair, load_weights, merged
from vestige.models.renderer import Renderer
from vestige.training.saving import save_merged
from vestige.training.trainable import load_start
from vestige_benchmarks._questions import ask

STEP = {"max_steps": 1, "lr": 1e-2, "batch_size": 2}
EXPERTS = {"num_experts": 2, "num_experts_per_tok": 1, "moe_intermediate_size": 16}
RECURRENT = {"linear_num_key_heads": 1, "linear_num_value_heads": 2, "linear_key_head_dim": 8}
RECURRENT |= {"linear_value_head_dim": 8, "layer_types": ["linear_attention", "full_attention", "full_attention"]}
TEXT = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2, "head_dim": 32}
TEXT |= {"num_key_value_heads": 1, "vocab_size": 1024, "max_position_embeddings": 512, "initializer_range": 0.1}
TOWER = {"hidden_size": 16, "intermediate_size": 16, "patch_size": 4}
WITH_TOWERS = {
    "mistral3": (TEXT, TOWER | {"num_hidden_layers": 1, "num_attention_heads": 2, "head_dim": 8, "image_size": 8}),
    "qwen3_5": (TEXT | RECURRENT, TOWER | {"depth": 1, "num_heads": 2, "out_hidden_size": 32}),
}


def why_no_vllm(path, **settings):
    model = tiny.model_at(path, **settings)
    return inspect_model(model, Renderer.of(model)).why_no_vllm


def assert_runs_as(path, expected):
    why_no_vllm(path)
    assert layouts.logprobs_on(tiny.driver_for(path)) == pytest.approx(layouts.logprobs_of(expected), abs=1e-3)


def with_adapter(model, folder, **settings):
    adapted = get_peft_model(model, LoraConfig(**{"r": 2, "target_modules": ["q_proj", "down_proj"]} | settings))
    for weight in (weight for weight in adapted.parameters() if weight.requires_grad):
        weight.data += 0.1 * torch.randn_like(weight)
    adapted.save_pretrained(folder)
    return adapted


@pytest.fixture
def phi():
    rope = {"rope_type": "longrope", "short_factor": [1.0] * 16, "long_factor": [8.0] * 16}
    return tiny.make_model(Path("phi").absolute(), "phi3", rope_parameters=rope, original_max_position_embeddings=32)


@torch.no_grad()
def test_under_longrope_a_long_row_changes_no_short_one(phi):
    plain, network = AutoModelForCausalLM.from_pretrained(phi), tiny.driver_for(phi).backend.network
    pairs = [Pair(tuple(range(10, 10 + length)), (7, 8, 9)) for length in (9, 30, 31, 60)]
    logits, rows = network.logits(pairs)
    alone = torch.cat([plain(torch.tensor([pair.tokens[:-1]])).logits[0, -3:] for pair in pairs])
    torch.testing.assert_close(logits[rows], alone, atol=1e-4, rtol=0)
    beside_a_long_one = plain(torch.tensor([pairs[0].tokens[:-1] + (0,) * 50])).logits[0, 8:11]
    assert (beside_a_long_one - alone[:3]).abs().max() > 0.05


def test_under_longrope_an_answer_that_turns_long_is_as_it_would_be_alone(phi):
    probes = [Probe(ask, {"question": "Who? " * count, "max_new_tokens": 12}) for count in (20, 1, 2, 3, 4, 5, 30)]
    driver = tiny.driver_for(phi)
    lengths = [
        len(driver.renderer.prompt([{"role": "user", "content": each.arguments["question"]}])) for each in probes
    ]
    assert any(length <= 32 < length + 8 for length in lengths)
    assert tiny.outcomes(driver, probes) == tiny.outcomes(tiny.driver_for(phi, batch_size=1), probes)


def test_under_longrope_vllm_gets_only_short_rows_and_earlier_results_are_not_reused(phi):
    assert "unless max_length is 32 or less" in why_no_vllm(phi) and why_no_vllm(phi, max_length=32) is None
    assert "rotation" in tiny.model_at(phi).identity and "rotation" not in tiny.model_at(phi, max_length=32).identity


@pytest.mark.parametrize(
    ("family", "modules"),
    [("qwen3_moe", None), ("qwen3_next", None), ("qwen3_next", ["gate_proj", "up_proj", "down_proj"])],
)
def test_a_lora_reaches_the_experts_unless_it_names_others_and_loads_again(family, modules):
    shape = RECURRENT | {"shared_expert_intermediate_size": 16} if family == "qwen3_next" else {}
    # With 20 modules or more, peft shortens their names.
    shape |= {"num_hidden_layers": 7, "layer_types": ["full_attention"] * 7} if modules else {}
    base = tiny.make_model(Path("base").absolute(), family, width=32, **EXPERTS, **shape)
    adapter = Path("adapter").absolute()
    tiny.train_here(tiny.task_for(base, "finetune", lora={"r": 2, "modules": modules}, **STEP), adapter)
    adapted = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(base), adapter)
    assert_runs_as(adapter, adapted)
    before, after = AutoModelForCausalLM.from_pretrained(base).state_dict(), adapted.merge_and_unload().state_dict()
    moved = {name.partition(".mlp.")[2] for name in before if not before[name].equal(after[name])}
    assert ({"experts.gate_up_proj", "experts.down_proj"} <= moved) == (modules is None)
    assert ("shared_expert.gate_proj.weight" in moved) == (family == "qwen3_next")


@pytest.fixture(params=WITH_TOWERS)
def with_tower(request):
    text, tower = WITH_TOWERS[request.param]
    torch.manual_seed(0)
    config = AutoConfig.for_model(request.param, text_config=dict(text), vision_config=dict(tower))
    AutoModelForImageTextToText.from_config(config).save_pretrained(folder := Path("whole").absolute())
    tiny.make_tokenizer().save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text('{"patch_size": 4}')
    return folder


def assert_takes_images(folder, start):
    (model, report), before = (
        AutoModelForImageTextToText.from_pretrained(each, output_loading_info=True) for each in (folder, start)
    )
    assert not report["missing_keys"] and json.loads((folder / "preprocessor_config.json").read_text())
    same = {name for name, weight in before[0].state_dict().items() if weight.equal(model.state_dict()[name])}
    assert {name for name in model.state_dict() if "vis" in name} <= same < model.state_dict().keys()
    return model


def test_a_model_with_a_tower_runs_and_keeps_it_through_training(with_tower):
    assert_runs_as(with_tower, AutoModelForImageTextToText.from_pretrained(with_tower))
    probes = [Probe(ask, {"question": "Who? " * count, "max_new_tokens": 4}) for count in (1, 4)]
    together, alone = (tiny.outcomes(tiny.driver_for(with_tower, size), probes) for size in (2, 1))
    assert together == alone and together[0].status == "ok"
    tiny.train_here(tiny.task_for(with_tower, "finetune", **STEP), trained := Path("trained").absolute())
    assert_runs_as(trained, assert_takes_images(trained, with_tower))


def test_an_adapter_made_beside_a_tower_runs_and_is_exported_with_it(with_tower):
    whole, adapter = AutoModelForImageTextToText.from_pretrained(with_tower), Path("adapter").absolute()
    assert_runs_as(adapter, with_adapter(whole, adapter, target_modules=r".*language_model.*\.(q|down)_proj"))
    save_merged(tiny.model_at(adapter).files, Path("merged"))
    assert_runs_as(adapter, assert_takes_images(Path("merged"), with_tower))


@pytest.mark.parametrize("with_tower", ["qwen3_5"], indirect=True)
def test_an_adapter_made_without_the_tower_still_runs(with_tower):
    text, adapter = AutoModelForCausalLM.from_pretrained(with_tower), Path("adapter").absolute()
    assert_runs_as(adapter, with_adapter(text, adapter))


@pytest.mark.parametrize("settings", [{}, {"use_rslora": True, "rank_pattern": {"q_proj": 4}}, {"use_dora": True}])
def test_merging_tensor_by_tensor_equals_merging_the_whole_model_in_fp32(settings, monkeypatch):
    base, adapter = tiny.make_model(Path("base").absolute(), dtype=torch.bfloat16), Path("adapter").absolute()
    with_adapter(AutoModelForCausalLM.from_pretrained(base), adapter, **settings)
    files, loaded = tiny.model_at(adapter).files, []
    expected = merged(load_weights(files, torch.float32)).state_dict()
    monkeypatch.setattr("vestige.models.merging.load_weights", lambda *own: loaded.append(own[1]) or load_weights(*own))
    for name, weight in load_start(files, torch.float32, halves_matrices=False).state_dict().items():
        assert weight.equal(expected[name])
    for name, weight in load_start(files, torch.float32, halves_matrices=True).state_dict().items():
        assert weight.dtype == (torch.bfloat16 if "_proj" in name else torch.float32)
        assert weight.equal(expected[name].to(weight.dtype))
    assert set(loaded) == {torch.float32 if "use_dora" in settings else torch.bfloat16}


def test_a_lora_on_experts_goes_on_from_an_adapter_in_bf16():
    base = tiny.make_model(Path("base").absolute(), "qwen3_moe", dtype=torch.bfloat16, width=32, **EXPERTS)
    first, second = Path("first").absolute(), Path("second").absolute()
    task = tiny.task_for(base, "finetune", dtype="bfloat16", lora={"r": 2}, **STEP)
    before = tiny.train_here(task, first).curve[0]["loss"]
    after = tiny.train_here(replace(task, model=tiny.model_at(first, dtype="bfloat16")), second).curve[0]["loss"]
    exact = tiny.train_here(replace(task, model=tiny.model_at(first)), "exact").curve[0]["loss"]
    assert after == pytest.approx(exact, abs=0.02) and after < before - 0.05
    assert why_no_vllm(second) is None
