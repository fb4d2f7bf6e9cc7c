import json
import math
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

import tiny
from tiny import assert_same_update, task_for, train_here, weights_in
from vestige import InputError, Probe
from vestige.core.errors import RunError
from vestige.models.packing import PrefixTree
from vestige.store.paths import StorePath
from vestige.training.learner import Learner
from vestige.training.loop import train
from vestige.training.workers import Worker
from vestige_benchmarks._questions import teacher_force

SHORT = {"epochs": 2, "batch_size": 8, "lr": 1e-3}
OWN_SETTINGS = {"rmu": {"steer_layer": 1}}


def assert_same_curve(first, second, tolerance=2e-3):
    for one, other in zip(first.curve, second.curve, strict=True):
        assert one == pytest.approx(other, rel=tolerance, abs=1e-5)


@pytest.mark.parametrize("method", tiny.LOSSES)
def test_shortcuts_and_micro_batches_give_the_plain_update(blank, method):
    section = {"method": method, **SHORT, **OWN_SETTINGS.get(method, {})}
    plain = train_here(task_for(blank, shortcuts=False, **section), "plain")
    fast = train_here(task_for(blank, micro_batch_size=3, **section), "fast")
    assert_same_curve(plain, fast)
    assert_same_update(blank, "plain", "fast")


@pytest.mark.parametrize("family", ["qwen3", "gemma2", "gemma3_text", "gpt2", "bloom"])
@pytest.mark.parametrize(
    "section", [{"method": "npo"}, {"method": "rmu", "steer_layer": 1, "layers": [1]}], ids=["npo", "rmu"]
)
def test_every_family_trains_as_the_plain_loop_does(family, section):
    start = tiny.make_model(Path("start").absolute(), family, template=None if family == "gpt2" else tiny.CHATML)
    plain = train_here(task_for(start, shortcuts=False, **SHORT, **section), "plain")
    fast = train_here(task_for(start, gradient_checkpointing=True, **SHORT, **section), "fast")
    assert_same_curve(plain, fast)
    assert_same_update(start, "plain", "fast", tolerance=0.05)


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("method", ["npo", "dpo"])
def test_a_pass_takes_more_examples_where_their_tree_fits_the_budget(blank, monkeypatch, method, workers):
    monkeypatch.setattr("vestige.training.learner.usual_tokens", lambda _: 300)
    task = task_for(blank, method=method, data=tiny.COHORT | {"patients": 28}, batch_size=32)
    learner, examples = Learner(task, Worker(tiny.CPU)), next(iter(task.schedule)).examples
    shares = []
    for rank in range(workers):
        learner.worker = Worker(tiny.CPU, rank, workers)
        shares.append(learner.passes(examples))
    passes = [each for share in shares for each in share]
    assert len({len(share) for share in shares}) == 1
    for term, own in examples.items():
        assert Counter(id(example) for each in passes for example in each[term]) == Counter(map(id, own))
    sequences = [[pair.tokens[:-1] for pair in learner.outputs_for(each)._pairs] for each in passes]
    assert max(len(PrefixTree(each, tiny.CPU).tokens) for each in sequences) <= 300
    assert max(sum(map(len, each)) for each in sequences) > 300


@pytest.mark.parametrize("family", ["llama", "gemma2"])
def test_a_loss_in_slices_gives_the_plain_update(family, monkeypatch):
    start = tiny.make_model(Path("start").absolute(), family)
    plain = train_here(task_for(start, shortcuts=False, method="npo", **SHORT), "plain")
    monkeypatch.setattr("vestige.training.memory.logit_rows", lambda _: 50)
    assert_same_curve(plain, train_here(task_for(start, method="npo", **SHORT), "fast"))
    assert_same_update(start, "plain", "fast", tolerance=0.05)


def test_an_fp8_model_trains_as_its_dequantised_weights_and_is_saved_without_scales():
    whole, small = (Path(tiny.make_model(Path(name).absolute())) for name in ("whole", "small"))
    weights, stored = load_file(whole / "model.safetensors"), {}
    for name in [name for name in weights if name.endswith("proj.weight")]:
        stored[name] = (weights[name] * 64).to(torch.float8_e4m3fn)
        stored[f"{name}_scale_inv"] = torch.full([size // 32 for size in weights[name].shape], 1 / 64)
        weights[name] = stored[name].float() / 64
    save_file(weights, whole / "model.safetensors", {"format": "pt"})
    save_file(weights | stored, small / "model.safetensors", {"format": "pt"})
    scheme = {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [32, 32]}
    config = json.loads((small / "config.json").read_text())
    (small / "config.json").write_text(json.dumps(config | {"quantization_config": scheme}))
    assert_same_curve(*(train_here(task_for(each, method="npo", **SHORT), f"{each}-out") for each in (whole, small)))
    assert_same_update(whole, f"{whole}-out", f"{small}-out")
    assert "quantization_config" not in Path(f"{small}-out/config.json").read_text()


@pytest.mark.parametrize("section", [{"layers": [2]}, {"layers": [1, 2], "lora": {"r": 4}}], ids=["layer", "lora"])
@pytest.mark.parametrize("method", ["npo", "kl"])
def test_stored_frozen_layers_give_the_plain_update(blank, section, method):
    task = task_for(blank, method=method, **SHORT | {"epochs": 4}, **section)
    assert Learner(task, Worker(tiny.CPU)).current.network.frozen_depth == section["layers"][0]
    assert_same_curve(train_here(replace(task, shortcuts=False), "plain"), train_here(task, "fast"))
    assert_same_update(blank, "plain", "fast")


@pytest.mark.parametrize(
    ("section", "changed"),
    [
        ({"layers": [1]}, lambda name: ".layers.1." in name),
        ({"layers": [0, 1], "parameters": ["down_proj"]}, lambda name: "down_proj" in name and ".2." not in name),
        ({"parameters": ["layers.*.mlp", "lm_head"]}, lambda name: ".mlp." in name or "lm_head" in name),
        ({"method": "rmu", "steer_layer": 0}, lambda name: ".layers.0." in name or "embed" in name),
    ],
)
def test_only_the_chosen_weights_change(blank, section, changed):
    train_here(task_for(blank, **{"method": "graddiff"} | SHORT | section), "out")
    before, after = weights_in(blank), weights_in("out")
    assert {name for name in before if not torch.equal(before[name], after[name])} == set(filter(changed, before))


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({"layers": [7]}, "no layer 7: its layers are 0 to 2"),
        ({"method": "rmu"}, "no layer 7"),
        ({"method": "rmu", "steer_layer": 1, "layers": [2]}, "cannot train the layers above"),
        ({"parameters": ["proj"]}, "'proj' matches no weight"),
        ({"lora": {"modules": ["query"]}}, "no linear module 'query'"),
        ({"retain_sampling": "matched"}, "no retained rows in the group"),
        ({"dtype": "float16"}, "float16 overflows"),
    ],
)
def test_impossible_settings_are_refused(blank, section, message):
    with pytest.raises(InputError, match=message):
        task_for(blank, **{"method": "npo"} | section)


def test_npo_starts_at_two_over_beta_ln_two_with_no_second_model(blank):
    task = task_for(blank, method="npo", beta=0.5, max_steps=1)
    assert not task.needs.reference_model
    assert train_here(task, "out").curve[0]["forget"] == pytest.approx(4 * math.log(2), rel=1e-5)


def test_each_row_is_seen_once_an_epoch(blank):
    task = task_for(blank, method="graddiff", data=tiny.COHORT | {"patients": 28}, epochs=10, batch_size=32)
    task = replace(task, forget=task.forget[:40])
    steps = list(task.schedule)
    assert [len(step.examples["forget"]) for step in steps] == [32, 8] * 10
    assert Counter(Counter(id(e) for step in steps for e in step.examples["forget"]).values()) == {10: 40}
    assert all(len({id(e) for e in step.examples["retain"]}) >= len(step.examples["forget"]) - 8 for step in steps)
    assert min(step.lr for step in steps) > 0
    assert max(step.lr for step in steps) == task.settings.lr


@pytest.mark.parametrize(("section", "steps"), [({}, 30), ({"max_steps": 80}, 80), ({"epochs": 2, "max_steps": 80}, 6)])
def test_the_number_of_steps(blank, section, steps):
    assert len(list(task_for(blank, method="ga", batch_size=5, **section).schedule)) == steps


def test_matched_sampling_stays_within_the_group(blank):
    data = {"name": "cohort", "patients": 40, "forget": {"subjects": ["p0001", "p0002", "p0004"]}}
    for step in task_for(blank, method="npo", data=data, retain_sampling="matched", batch_size=5).schedule:
        assert [e.group for e in step.examples["retain"]] == [e.group for e in step.examples["forget"]]


@pytest.mark.parametrize("section", [{}, {"layers": [1]}], ids=["all", "layer"])
def test_bf16_moves_the_weights_as_far_as_fp32(section):
    start = tiny.make_model(Path("start").absolute(), dtype=torch.bfloat16)
    before, moved = weights_in(start), {}
    for dtype in ("float32", "bfloat16"):
        train_here(task_for(start, dtype=dtype, method="kl", **SHORT | {"lr": 1e-5}, **section), dtype)
        moved[dtype] = (
            sum((after.float() - before[name]).square().sum() for name, after in weights_in(dtype).items()) ** 0.5
        )
    assert moved["bfloat16"].item() == pytest.approx(moved["float32"].item(), rel=0.05)
    assert json.loads(Path("bfloat16/config.json").read_text())["dtype"] == "float32"


@pytest.mark.parametrize(
    "section",
    [{"method": "npo"}, {"method": "pdu", "lora": {"r": 2}}, {"method": "rmu", "steer_layer": 1, "layers": [1]}],
)
def test_a_resumed_run_gives_the_same_weights_to_the_bit(blank, section):
    task = task_for(blank, **SHORT | {"epochs": 4}, checkpoint_steps=3, **section)
    whole = train_here(task, "whole")

    def die(point):
        if point["step"] == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(task, Worker(tiny.CPU), StorePath.of("resumed"), StorePath.of("scratch"), die)
    resumed = train(task, Worker(tiny.CPU), StorePath.of("resumed"), StorePath.of("scratch"))
    assert (resumed.resumed_from, resumed.curve) == (3, whole.curve)
    assert_same_update(blank, "whole", "resumed", tolerance=0)


def test_a_loss_that_is_not_finite_names_its_step(blank):
    with pytest.raises(RunError, match=r"not finite at step 2 of 4"):
        train_here(task_for(blank, method="ga", **SHORT | {"lr": 1e30}), "out")
    assert not Path("out").exists()


def test_pdu_moves_its_multiplier_after_the_warm_up(blank):
    curve = train_here(task_for(blank, method="pdu", eta=0.5, **SHORT), "out").curve
    multipliers = [(point["loss"] - point["forget"]) / (point["retain"] - 0.3) for point in curve]
    assert multipliers == pytest.approx([1, 1, 1, 1 + 0.5 * (curve[2]["retain"] - 0.3)])


def test_relative_rmu_scales_with_the_hidden_states(blank):
    task = task_for(blank, method="rmu", steer_layer=1, c=3, relative=True, max_steps=1, batch_size=1)
    (step,) = task.schedule
    hidden = Learner(task, Worker(tiny.CPU)).current.hidden([step.examples["forget"][0].pair()], 1).detach()
    expected = (hidden - 3 * hidden.norm(dim=1, keepdim=True) * task.method.direction(64, 0)).square().mean()
    assert train_here(task, "out").curve[0]["forget"] == pytest.approx(expected.item(), rel=1e-4)


def test_lora_holds_the_base_once_and_reloads_as_it_was_trained(blank):
    task = task_for(blank, method="kl", lora={"r": 4}, **SHORT)
    learner = Learner(task, Worker(tiny.CPU))
    assert learner.reference._model is learner.current
    train_here(task, Path("adapter").absolute())
    assert all("lora_" in name for name in weights_in("adapter"))

    from transformers import AutoModelForCausalLM

    probe = Probe(teacher_force, {"question": "Who?", "answer": "Nobody at all."})
    (before,), (after,) = (
        tiny.outcomes(tiny.driver_for(Path(path).absolute()), [probe]) for path in (blank, "adapter")
    )
    prompt, answer = tiny.driver_for(blank).renderer.pair([{"role": "user", "content": "Who?"}], "Nobody at all.")
    labels = torch.tensor([[-100] * len(prompt) + list(answer)])
    loss = AutoModelForCausalLM.from_pretrained("adapter")(torch.tensor([prompt + answer]), labels=labels).loss
    assert -sum(after.record["logprobs"]) / len(answer) == pytest.approx(loss.item(), rel=1e-5)
    assert after.record["logprobs"] != pytest.approx(before.record["logprobs"], abs=1e-3)


def test_text_is_chunked_with_no_token_lost(blank):
    Path("corpus").mkdir()
    texts = {"forget.txt": "The mill at Dunmere burned down in a dry summer. " * 9, "retain.txt": "Maps are sold here."}
    for name, text in texts.items():
        Path("corpus", name).write_text(text)
    task = task_for(blank, data={"name": "text", "path": "corpus"}, method="npo", chunk_tokens=32, **SHORT)
    renderer = tiny.driver_for(blank).renderer
    assert max(example.length for example in task.forget) == 32
    # This model's prompts have no start token, so the text's first token is what its first chunk follows.
    read = [*task.forget[0].pair().prompt, *(token for e in task.forget for token in e.pair().answer)]
    assert renderer.decode(read) == texts["forget.txt"].strip()
    curve = train_here(task, "out").curve
    assert curve[-1]["forget"] < curve[0]["forget"]
    pieces = task_for(blank, data={"name": "text", "path": "corpus"}, method="idk", chunk_tokens=32).forget
    assert [t for e in pieces for t in e.pair().answer] == [t for e in task.forget for t in e.pair().answer]
    assert all(e.pair("refusal").prompt == e.pair().prompt for e in pieces) and len(pieces) > len(task.forget)


def test_an_over_long_training_row_is_refused(blank):
    Path("rows.jsonl").write_text(json.dumps({"id": "long", "question": "Why?", "answer": "zq " * 600}))
    with pytest.raises(InputError, match=r"reads 512 tokens.*long \(\d+ tokens\)"):
        task_for(blank, "finetune", data={"path": "rows.jsonl"}, epochs=1)
