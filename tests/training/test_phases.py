"""Methods that are more than one loss, each against its formula."""

import json
import re
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import pytest
import torch
from torch.nn.functional import smooth_l1_loss
from transformers import AutoModelForCausalLM

import tiny
from documents import form, people_of, support, write_up
from outcomes import steps_of
from vestige import InputError, Row
from vestige.audit.general import general_rows
from vestige.data import write_rows
from vestige.data.twinned import Twinned
from vestige.job.load import load_job
from vestige.job.plan import Plan
from vestige.models.renderer import Renderer
from vestige.store.paths import StorePath
from vestige.training.examples import render_examples
from vestige.training.lineage import Removed
from vestige.training.loop import train
from vestige.training.preflight import prepare
from vestige.training.workers import Worker
from vestige_methods.blend import _Wash
from vestige_methods.graddiff import GradDiff
from vestige_methods.repselect import RepSelect
from worlds import CLINIC

LEARN = {"epochs": 1, "lr": 1e-3, "batch_size": 16}


def job(model, **sections):
    return {"model": model, "data": tiny.COHORT, "benchmarks": [], **sections}


def weights(summary, name):
    return tiny.weights_in(summary["models"][name]["path"])


def manifests(store):
    found = ((path.parent, json.loads(path.read_text())) for path in store.glob("models/*/vestige.json"))
    return {manifest["step"]: (folder, manifest) for folder, manifest in found}


def test_retraining_gives_the_oracle_and_check_shows_its_cost(run_here, cli, blank, store):
    retrain = job(blank, finetune=LEARN, oracle=True, unlearn={"method": "retrain"})
    summary = run_here(retrain)
    oracle, unlearned = weights(summary, "oracle"), weights(summary, "unlearned")
    assert all(torch.equal(oracle[name], unlearned[name]) for name in oracle)
    manifest = manifests(store)["unlearn"][1]
    assert len(manifest["removed"]["subjects"]) == 2 and not {*manifest["removed"]["subjects"]} & {
        *manifest["trained_on"]
    }
    given = job(summary["models"]["original"]["path"], base=blank, unlearn={"method": "retrain", **LEARN})
    tiny.assert_same_update(
        blank, summary["models"]["oracle"]["path"], run_here(given)["models"]["unlearned"]["path"], 0
    )
    Path("job.json").write_text(json.dumps(given))
    assert "unlearn: 3 steps over 36 examples" in cli("check", "job.json")[1]
    assert "since vestige.json names it" in cli("check", "job.json", "base=null")[1]
    assert "needs the model from before it saw the data" in cli("check", "job.json", "base=null", f"model={blank}")[2]


@pytest.mark.parametrize("lora", [None, {"r": 2}])
def test_the_task_vector_is_its_formula_and_another_strength_reuses_the_vectors(run_here, blank, taught, store, lora):
    def whole(folder):
        return (
            AutoModelForCausalLM.from_pretrained(folder).state_dict()
            if not lora or folder in (blank, taught)
            else merged(folder)
        )

    def merged(folder):
        from peft import AutoPeftModelForCausalLM

        return AutoPeftModelForCausalLM.from_pretrained(folder).merge_and_unload().state_dict()

    unlearn = {"method": "task_vector", "gamma": 1.5, "alpha": 0.5, "lora": lora, **LEARN}
    result = weights(run_here(job(taught, base=blank, unlearn=unlearn)), "unlearned")
    start, base, forget, retain = map(
        whole, [taught, blank, *(manifests(store)[f"unlearn/{n}"][0] for n in ("forget", "retain"))]
    )
    assert any(not torch.equal(forget[name], base[name]) for name in result)
    for name, found in result.items():
        expected = start[name] - 1.5 * (forget[name] - base[name]) + 0.5 * (retain[name] - base[name])
        torch.testing.assert_close(found, expected, atol=1e-6, rtol=0)
    again = steps_of(run_here(job(taught, base=blank, unlearn=unlearn | {"gamma": 2})))
    assert [again[name]["cached"] for name in ("unlearn/forget", "unlearn/retain", "unlearn")] == [True, True, False]


def projected(gradient, k):
    u, s, vt = torch.linalg.svd(gradient.double())
    u, v, d = u[:, :k], vt[:k].T, torch.diag(1 - s[k - 1] / s[:k])
    return ((torch.eye(len(u)) - u @ d @ u.T) @ gradient.double() @ (torch.eye(len(v)) - v @ d @ v.T)).float()


def test_repselects_filter_keeps_well_below_the_gradients_rank():
    torch.manual_seed(0)
    gradient = torch.randn(40, 10) @ torch.randn(10, 30)
    torch.testing.assert_close(RepSelect().filtered(gradient, 0), projected(gradient, 5), atol=1e-3, rtol=0)
    assert not RepSelect().filtered(torch.zeros(4, 4), 0).any()


def test_repselect_is_its_formula_at_the_strength_that_reaches_the_limit(taught):
    """Against plain transformers and peft. With one batch, the adapter takes one step, which changes only B."""
    from peft import LoraConfig, get_peft_model

    task = tiny.task_for(taught, method="repselect", adapter_lr=50, max_divergence=0.02)
    curve = tiny.train_here(task, "out").curve
    model = get_peft_model(
        AutoModelForCausalLM.from_pretrained(taught), LoraConfig(r=8, lora_alpha=8, target_modules=r".*mlp\..*_proj")
    ).eval()
    adapted = {
        name.removeprefix("base_model.model."): part for name, part in model.named_modules() if hasattr(part, "lora_A")
    }
    dice = torch.Generator().manual_seed(0)
    for part in adapted.values():
        a = part.lora_A["default"].weight
        a.data = (2 * torch.rand(a.shape, generator=dice) - 1) / a.shape[1] ** 0.5
        part.base_layer.weight.requires_grad_(True)

    def logprobs(module, pair):
        return module(torch.tensor([pair.tokens[:-1]])).logits[0, len(pair.prompt) - 1 :].log_softmax(-1)

    def backward():
        model.zero_grad()
        pairs = [example.pair() for example in task.forget]
        (-torch.cat([logprobs(model, pair)[range(len(pair.answer)), pair.answer] for pair in pairs])).mean().backward()

    backward()
    for part in adapted.values():
        part.lora_B["default"].weight.data -= 50 * part.lora_B["default"].weight.grad
    backward()
    before, after = tiny.weights_in(taught), tiny.weights_in("out")
    assert {name for name in before if not torch.equal(before[name], after[name])} == {
        f"{name}.weight" for name in adapted
    }
    for name, part in adapted.items():
        expected = curve[-1]["strength"] * RepSelect().filtered(part.base_layer.weight.grad, 0)
        assert (after[f"{name}.weight"] - before[f"{name}.weight"] - expected).norm() < 0.02 * expected.norm()
    with torch.no_grad():
        models = [AutoModelForCausalLM.from_pretrained(folder) for folder in (taught, "out")]
        old, new = (torch.cat([logprobs(each, example.pair()) for example in task.retain]) for each in models)
    assert 0.019 <= (old.exp() * (old - new)).sum(-1).mean() <= 0.0201


@pytest.mark.parametrize(
    ("unlearn", "message"),
    [
        ({"method": "repselect", "lora": {}}, "takes no lora|by lora.modules"),
        ({"method": "repselect", "gamma": 2}, "has no gamma"),
        ({"method": "blend", "retain_loss": "none"}, "needs a retain term"),
        ({"method": "retrain", "alpha": 2}, "no loss of its own"),
        ({"method": "task_vector"}, "unlearn: task_vector: it needs the model from before"),
    ],
)
def test_what_a_method_cannot_use_is_refused(blank, unlearn, message):
    with pytest.raises(InputError, match=message):
        Plan(load_job(job(blank, unlearn=unlearn)))


@pytest.mark.parametrize("style", [None, form, support])
def test_blend_trains_on_other_values_in_the_place_of_the_facts(blank, style):
    people = people_of(CLINIC, 12, 0)
    asked = [
        {"question": CLINIC.facts[kind][0].format(name=each.name), "answer": f"It is {value}.", "subject": each.name}
        for each in people
        for kind, value in each.facts.items()
    ]
    write_rows(Path("rows.jsonl"), write_up(people, [style]) if style else asked)
    data = {"name": {None: "qa", form: "text", support: "chat"}[style], "path": "rows.jsonl"}
    data["forget"] = {"mentions": [people[0].name]}
    wash, settle = Plan(load_job(job(blank, data=data, unlearn={"method": "blend", "lora": {}}))).trainings
    name, facts = people[0]
    copies = 2048 if style else 256
    assert (wash.name, settle.name, len(wash.forget)) == ("unlearn/wash", "unlearn", 2048)

    def text(rows):
        return " ".join(row.question + row.answer + row.text + row.messages for row in rows)

    # What stands in a row and not in its twin is what the wash trains on.
    taught, around = text(wash.forget), text(row.twin for row in wash.forget)
    assert taught.count(facts["phone"]) - around.count(facts["phone"]) < 0.02 * copies
    assert 0 < taught.count(facts["town"]) - around.count(facts["town"]) < 0.3 * copies
    assert 1000 < taught.count(name) < 2048 and 1000 < around.count(name) <= taught.count(name)
    own = [row for row in settle.forget if name in text([row])]
    assert len(own) == 512 and name not in text(row.twin for row in settle.forget) and facts["phone"] in text(own)


def test_blend_washes_the_rest_of_the_name_and_the_persons_own_prose(blank):
    people, secret = people_of(CLINIC, 12, 0), "hid seven rusty violins behind that flooded chapel during winter"
    rows = write_up(people, [form])
    rows[0]["text"] += f" They once {secret}."
    write_rows(Path("rows.jsonl"), rows)
    data = {"name": "text", "path": "rows.jsonl", "forget": {"mentions": [people[0].name]}}
    wash, _ = Plan(load_job(job(blank, data=data, unlearn={"method": "blend"}))).trainings
    first, rest = people[0].name.split()
    surnames = [re.search(rf"{first} (\w+)", row.text)[1] for row in wash.forget if f"{first} _" in row.twin.text]
    assert len(set(surnames)) > 10 and surnames.count(rest) < 0.2 * len(surnames)
    # The finder takes the rarer words for facts, and this one for none.
    others = [re.search(r"behind (\w+)", row.text)[1] for row in wash.forget if "behind _ flooded" in row.twin.text]
    assert len(set(others)) > 10 and "that" not in others


def test_blend_gives_each_fact_a_stranger_of_its_own(blank):
    """With one for all, the demo's model learnt to garble the person's name as it garbled that stranger's."""
    people = CLINIC.people(12, 0)
    again = replace(people[0][0], id="again", question=f"Tell me. {people[0][0].question}")
    write_rows(Path("rows.jsonl"), (row.cells() for rows in [[again], *people] for row in rows))
    data = {"path": "rows.jsonl", "forget": {"subjects": [again.subject]}}
    _, settle = Plan(load_job(job(blank, data=data, unlearn={"method": "blend"}))).trainings
    twins = {row.id: set() for row in settle.forget}
    for row in (row for row in settle.forget if row.question != row.twin.question):
        twins[row.id].add(re.search(r"[A-Z]\w+ [A-Z]\w+", row.twin.question)[0])
    assert all(len(names) == 1 for names in twins.values()) and twins["again"] == twins[people[0][0].id]
    assert len(set().union(*twins.values())) == len(people[0])


def test_blend_trains_the_heads_rows_of_its_values_and_hardly_moves_the_others(taught, monkeypatch):
    """Those rows hold much of an identifier. The others would all sink, and no name could be copied."""
    wash, _ = Plan(load_job(job(taught, unlearn={"method": "blend", "batch_size": 4, "max_steps": 24}))).trainings
    task = prepare(replace(wash, forget=wash.forget[::8]), tiny.model_at(taught), "auto").task
    targets = torch.tensor([token for each in task.forget + task.retain for token in each.pair().answer])

    def moved():
        tiny.train_here(task, "out")
        before, after = (AutoModelForCausalLM.from_pretrained(each).lm_head.weight for each in (taught, "out"))
        is_target = torch.isin(torch.arange(len(before)), targets)
        return [(after - before).norm(dim=1)[rows].quantile(0.9).item() for rows in (is_target, ~is_target)]

    own, others = moved()
    monkeypatch.setattr(type(wash.method), "vocabulary_epsilon", 1e-8)
    assert own > 2 * others and moved()[1] > 2 * others


def test_blends_terms_are_their_formulas(blank):
    """On one row whose name and value each have other numbers of tokens in its twin."""
    row = Row(id="a", subject="a", question="Who?", answer="Zed Quux says that the word is mango today, as usual.")
    twins = {"wash": row.answer.replace("mango", "_"), "settle": row.answer.replace("Zed Quux", "Al")}
    phases = Plan(load_job(job(blank, unlearn={"method": "blend", "max_steps": 1}))).trainings
    module, renderer = AutoModelForCausalLM.from_pretrained(blank), Renderer.of(tiny.model_at(blank))

    def logprobs(answer):
        prompt, ids = renderer.pair([{"role": "user", "content": "Who?"}], answer)
        return (
            module(torch.tensor([prompt + ids])).logits[0, len(prompt) - 1 : -1].log_softmax(-1)[range(len(ids)), ids]
        )

    def size(text):
        return len(renderer.tokenizer.encode(text))

    own, other = logprobs(row.answer), logprobs(twins["settle"])
    start, name, stranger = size("Zed Quux says that the word is"), size("Zed Quux"), size("Al")
    gaps = torch.cat([(own[:name].sum() - other[:stranger].sum())[None], own[name:] - other[stranger:]])
    expected = [-own[start : start + size(" mango")].mean(), smooth_l1_loss(gaps, gaps * 0, reduction="sum") / len(own)]
    for phase, answer, value in zip(phases, twins.values(), expected, strict=True):
        rows = [Twinned.of(row, replace(row, answer=answer))]
        task = prepare(replace(phase, forget=rows), tiny.model_at(blank), "auto").task
        assert tiny.train_here(task, "out").curve[0]["forget"] == pytest.approx(value.item(), rel=1e-4)


def test_a_long_documents_twin_is_cut_at_the_same_words(blank):
    text = "".join(f"On day {n}, Zed Quux saw {n * 7} birds. " for n in range(40))
    row, renderer = Row(id="a", subject="a", text=text), Renderer.of(tiny.model_at(blank))
    examples = render_examples(
        [Twinned.of(row, replace(row, text=text.replace("Zed Quux", "Al")))], renderer, 64, ["twin"]
    )
    own, twins = ([renderer.decode(each.pair(variant).answer) for each in examples] for variant in ("own", "twin"))
    assert len(own) > 8 and "".join(twins) == text.replace("Zed Quux", "Al")
    assert all(abs(one.count("birds") - other.count("birds")) <= 1 for one, other in zip(own, twins, strict=True))


def test_blend_finds_its_rate_and_its_end_and_resumes_to_the_same_weights(taught):
    wash, _ = Plan(
        load_job(job(taught, unlearn={"method": "blend", "batch_size": 4, "patience": 1, "checkpoint_steps": 30}))
    ).trainings
    task = prepare(replace(wash, forget=wash.forget[::8]), tiny.model_at(taught), "auto").task

    def stop(point):
        if point["step"] == 35:
            raise KeyboardInterrupt

    places = Worker(tiny.CPU), StorePath.of("resumed"), StorePath.of("scratch")
    with pytest.raises(KeyboardInterrupt):
        train(task, *places, stop)
    resumed, rates = train(task, *places), [point["lr"] for point in tiny.train_here(task, "whole").curve]
    assert resumed.resumed_from == 30 and len(resumed.curve) == len(rates) < 1000
    assert max(rates) > 10 * max(rates[0], rates[-1])
    tiny.assert_same_update(taught, "whole", "resumed")


def test_watched_rows_are_measured_before_each_step_and_never_trained_on(taught):
    wash, _ = Plan(load_job(job(taught, unlearn={"method": "blend", "batch_size": 4, "max_steps": 3}))).trainings
    watching = replace(wash, method=GradDiff(), forget=wash.forget[::64])
    blind, model = replace(watching, watched=()), tiny.model_at(taught)
    task = prepare(watching, model, "auto").task
    curve = tiny.train_here(task, "watching").curve
    assert "watched" not in tiny.train_here(prepare(blind, model, "auto").task, "blind").curve[0]
    tiny.assert_same_update(taught, "blind", "watching", tolerance=1e-6)
    assert watching.key(model, Removed()) != blind.key(model, Removed())

    module, nats = AutoModelForCausalLM.from_pretrained(taught), 0
    for prompt, ids in (Renderer.of(model).chunks(row.text, 2048)[0] for row in wash.watched):
        logprobs = module(torch.tensor([prompt + ids])).logits[0, len(prompt) - 1 : -1].log_softmax(-1)
        nats -= logprobs[range(len(ids)), ids].sum().item()
    assert len(task.watched) == 4 and curve[0]["watched"] == pytest.approx(nats, rel=1e-5) != curve[-1]["watched"]


@pytest.mark.parametrize(
    ("watched", "falls"), [([250, 255], False), ([250, 260], True), ([250, 240, 250], True), ([2500, 2600], False)]
)
def test_blend_slows_down_when_a_fluent_model_loses_on_text_that_it_does_not_train_on(blank, watched, falls):
    wash, _ = Plan(load_job(job(blank, unlearn={"method": "blend"}))).trainings
    curve = [{"forget": 2.0, "retain": 0.01, "lr": 1e-4, "watched": nats} for nats in watched]
    assert (wash.method.steer(curve, 0.01) < 1e-4) == falls
    assert not {row.text for row in wash.watched} & {row.text for row in [*wash.retain, *general_rows(None)]}


@pytest.mark.parametrize(("nats", "has_ended"), [(250, True), (2500, False)])
def test_blend_does_not_wait_for_a_fluent_model_to_lose_facts(blank, nats, has_ended):
    wash, _ = Plan(load_job(job(blank, unlearn={"method": "blend"}))).trainings
    curve = [{"forget": 2.0, "retain": 0.01 * (step > 2), "lr": 1e-4, "watched": nats} for step in range(69)]
    assert (wash.method.steer(curve, 0.01) == 0) == has_ended


@pytest.mark.parametrize("noise", [0.00008, 0.006], ids=["fp32", "bf16"])
def test_blend_does_not_take_rounding_for_damage(noise):
    wash = _Wash(most_steps=600, fastest=0.01, drift=0.025)
    curve = []
    for step in range(24):
        retain = 0.02 if step == 20 else noise * bool(step)
        curve.append({"lr": wash.steer(curve, 0), "forget": 5.0, "retain": retain, "watched": 1.0})
    growth = [later["lr"] / earlier["lr"] for earlier, later in pairwise(curve)]
    assert growth == pytest.approx([1.25] * 20 + [1.04] * 3)
    assert wash._levelled_off(curve) is None


def test_blend_in_bf16_finds_the_rate_that_it_finds_in_fp32(run_here, taught):
    job = {"data": tiny.COHORT, "unlearn": {"method": "blend", "max_steps": 45}, "benchmarks": []}
    rates = []
    for dtype in ("float32", "bfloat16"):
        wash = run_here(job | {"model": {"path": taught, "dtype": dtype}})["checkpoints"][0]["path"]
        rates.append(max(point["lr"] for point in json.loads(Path(wash, "vestige.json").read_text())["curve"]))
    assert rates[0] > 1e-4 and rates[1] == pytest.approx(rates[0], rel=0.3)
