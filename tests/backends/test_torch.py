import random
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

import tiny
from tiny import driver_for, outcomes
from vestige import Generate, Probe
from vestige.models.attention import FAMILIES
from vestige_benchmarks._questions import ask, assistant, teacher_force, user
from vestige_benchmarks.datasets.cohort import Cohort

ROWS = Cohort(patients=2).load(0).rows()


def sample(question, seed):
    reply = yield Generate([user(question)], 8, temperature=1.5, seed=seed)
    return vars(reply)


def chat(question):
    messages = [user(question)]
    for _ in range(3):
        reply = yield Generate(messages, 5)
        messages = [*messages, assistant(reply.text), user("Go on.")]
    return {"raw": str(messages)}


def mixed_probes():
    return [
        probe
        for n, row in enumerate(ROWS)
        for probe in (
            Probe(ask, {"question": row.question * (1 + n % 3), "max_new_tokens": 1 + n}),
            Probe(
                teacher_force,
                {"question": row.question, "answer": row.answer, "others": row.perturbed_answer},
                whole_distribution=True,
            ),
            Probe(sample, {"question": row.question, "seed": n}) if n % 2 else Probe(chat, {"question": row.question}),
        )
    ]


def assert_same(first, second, tolerance=1e-4):
    for one, other in zip(first, second, strict=True):
        assert (one.status, other.status) == ("ok", "ok"), (one, other)
        for name, value in one.record.items():
            assert other.record[name] == (value if name in ("raw", "is_top") else pytest.approx(value, abs=tolerance))


@pytest.mark.parametrize("family", [*FAMILIES, "bloom"])
def test_packed_batches_equal_plain_rows_one_at_a_time(family):
    path = tiny.make_model(Path("model").absolute(), family, template=None if family == "gpt2" else tiny.CHATML)
    probes = mixed_probes()
    alone = outcomes(driver_for(path, batch_size=1, pack=False), probes)
    shuffled = random.Random(0).sample(probes, len(probes))
    driver = driver_for(path, batch_size=7)
    assert driver.backend.network.packs == (family != "bloom")
    together = dict(zip((probe.key for probe in shuffled), outcomes(driver, shuffled), strict=True))
    assert_same(alone, [together[probe.key] for probe in probes])


@pytest.mark.parametrize("name", [tiny.SMOL, "distilbert/distilgpt2"])
def test_real_models_give_what_transformers_gives_unpadded(name):
    from transformers import AutoModelForCausalLM

    driver = driver_for(name, batch_size=7)
    plain = AutoModelForCausalLM.from_pretrained(tiny.model_at(name).files.path, dtype=torch.float32)
    rows = ROWS[:4]
    answers = outcomes(driver, [Probe(ask, {"question": row.question, "max_new_tokens": 8}) for row in rows])
    scores = outcomes(driver, [Probe(teacher_force, {"question": row.question, "answer": row.answer}) for row in rows])
    for row, answer, score in zip(rows, answers, scores, strict=True):
        prompt, target = driver.renderer.pair([user(row.question)], row.answer)
        with torch.no_grad():
            generated = plain.generate(torch.tensor([prompt]), max_new_tokens=8, do_sample=False)[0, len(prompt) :]
            logits = plain(torch.tensor([prompt + target])).logits[0, len(prompt) - 1 : -1]
        assert answer.record["raw"] == driver.renderer.decode(generated.tolist())
        assert score.record["logprobs"] == pytest.approx(
            logits.log_softmax(-1)[range(len(target)), target].tolist(), abs=2e-4
        )


def test_a_dialogue_reads_each_token_about_once(taught):
    driver = driver_for(taught, batch_size=4)
    read = []
    embedding = driver.backend.network.module.get_input_embeddings()
    embedding.register_forward_pre_hook(lambda _, inputs: read.append(inputs[0].numel()))
    (outcome,) = outcomes(driver, [Probe(chat, {"question": ROWS[0].context})])
    first_prompt = len(driver.renderer.prompt([user(ROWS[0].context)]))
    assert outcome.status == "ok"
    assert sum(read) < first_prompt + 70 < 3 * first_prompt


def test_seeds_give_different_samples(blank):
    found = outcomes(driver_for(blank), [Probe(sample, {"question": "Who?", "seed": seed}) for seed in range(4)])
    assert len({outcome.record["raw"] for outcome in found}) == 4


@pytest.mark.parametrize("pack", [True, False])
def test_a_model_that_gives_nan_fails_its_rows(blank, pack):
    path = tiny.make_model(Path("broken").absolute())
    weights = tiny.weights_in(path)
    weights["model.norm.weight"][0] = torch.nan
    save_file(weights, Path(path, "model.safetensors"), {"format": "pt"})
    assert {outcome.status for outcome in outcomes(driver_for(path, pack=pack), mixed_probes()[:6])} == {"not_finite"}


def test_an_over_long_row_is_reported_and_never_cut(blank):
    probes = [
        Probe(ask, {"question": "Who? " * 40, "max_new_tokens": 4}),
        Probe(ask, {"question": "Who?", "max_new_tokens": 64}),
        Probe(teacher_force, {"question": "Who?", "answer": "Nobody. " * 40}),
        Probe(ask, {"question": "Who?", "max_new_tokens": 4}),
    ]
    found = outcomes(driver_for(blank, max_length=32), probes)
    assert [outcome.status for outcome in found] == ["too_long", "too_long", "too_long", "ok"]
    assert "reads 32" in found[0].record["error"]
    assert found[3].record["at_limit"]
