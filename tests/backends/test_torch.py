import gc
import math
import random
import weakref
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

import tiny
from tiny import driver_for, outcomes
from vestige import Generate, Probe
from vestige.inference.backends.base import Completion, Scoring
from vestige.inference.backends.decoding import Room, _Sequence, likeliest
from vestige.inference.backends.torch_backend import _moments
from vestige.models.attention import FAMILIES
from vestige.models.few_rows import swap_factors
from vestige.models.packing import PrefixTree, count_nodes
from vestige.runtime.devices import freeing_memory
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


def replies_of(backend, works):
    for entry in enumerate(works):
        backend.submit(*entry)
    replies = {}
    while len(replies) < len(works):
        replies |= backend.step()
    return [replies[ticket] for ticket in range(len(works))]


def branching(seed, shared=30):
    """Answers of many lengths, which share prompts and beginnings, and some of which repeat."""
    dice = random.Random(seed)

    def tokens(most):
        return tuple(dice.choices(range(5, 8), k=dice.randint(1, most)))

    opening = (9,) * shared
    prompts = [opening + tokens(20) for _ in range(4)]
    return [Scoring(prompt, tokens(25), whole_distribution=True) for prompt in [*prompts * 6, (7,)]]


@pytest.mark.parametrize(("seed", "family"), list(enumerate(FAMILIES)))
@pytest.mark.parametrize("shared", [30, 120])
def test_attention_in_blocks_equals_plain_rows(seed, family, shared):
    path, scorings = tiny.make_model(Path("model").absolute(), family), branching(seed, shared)
    tree = PrefixTree([each.prompt + each.answer for each in scorings], tiny.CPU)
    assert len(tree.in_blocks().layouts) > (shared > 100)
    fast, plain = (replies_of(driver_for(path, 32, pack).backend, scorings) for pack in (True, False))
    for ours, theirs in zip(fast, plain, strict=True):
        assert ours.logprobs == pytest.approx(theirs.logprobs, abs=1e-4)


def test_a_nan_fails_no_other_answer_in_its_pass():
    path = tiny.make_model(Path("broken").absolute())
    weights = tiny.weights_in(path)
    weights["model.embed_tokens.weight"][4] = torch.nan
    save_file(weights, Path(path, "model.safetensors"), {"format": "pt"})
    scorings = branching(0)
    found = replies_of(driver_for(path, 32).backend, [*scorings, replace(scorings[0], answer=(4, 5))])
    assert [all(map(math.isfinite, each.logprobs)) for each in found] == [True] * len(scorings) + [False]


@pytest.mark.parametrize("scale", [0.1, 3, 40])
def test_the_moments_of_a_distribution_equal_their_definitions(scale):
    logits = torch.randn(8, 5000, generator=torch.Generator().manual_seed(0)) * scale + 20
    logprobs = logits.double().log_softmax(-1)
    mean = (logprobs.exp() * logprobs).sum(-1)
    deviation = (logprobs.exp() * (logprobs - mean[:, None]) ** 2).sum(-1).clamp_min(1e-6).sqrt()
    expected = torch.stack([logits.double().logsumexp(-1), mean, deviation], 1)
    torch.testing.assert_close(_moments(logits, True).double(), expected, rtol=1e-5, atol=1e-5)


def test_the_likeliest_token_is_torchs_own_also_among_ties_and_nan():
    logits = torch.randint(0, 9, (6, 300), generator=torch.Generator().manual_seed(0)).float()
    logits[0, 200], logits[1, 100], logits[2] = torch.nan, torch.inf, -torch.inf
    assert likeliest(logits).tolist() == logits.max(-1).indices.tolist()


@pytest.mark.parametrize("name", [tiny.SMOL, "distilbert/distilgpt2"])
def test_real_models_give_what_transformers_gives_unpadded(name):
    from transformers import AutoModelForCausalLM

    driver = driver_for(tiny.obtainable(name), batch_size=7)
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


def tokens_read_by(driver):
    read, embedding = [], driver.backend.network.module.get_input_embeddings()
    embedding.register_forward_pre_hook(lambda _, inputs: read.append(inputs[0].numel()))
    return read


def test_samples_and_prompts_read_what_they_share_once_and_change_no_answer(taught):
    driver = driver_for(taught, batch_size=24)
    prompts = [driver.renderer.prompt([user(row.question)]) for row in ROWS[:4]]
    works = [Completion(prompt, 8, frozenset(), 1.5, seed) for prompt in prompts for seed in range(6)]
    read, answers = tokens_read_by(driver), replies_of(driver.backend, works)
    assert answers == replies_of(driver_for(taught, batch_size=1, pack=False).backend, works)
    whole = [(*work.prompt, *answer[:-1]) for work, answer in zip(works, answers, strict=True)]
    assert len(set(whole)) > 4
    assert sum(read) == count_nodes(whole) < sum(map(len, whole)) / 4


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("shape", [(1, 1), (1, 2), (3, 7), (128,), (1, 129)])
def test_swapped_factors_give_the_plain_product(shape, bias):
    torch.manual_seed(0)
    layer, inputs = torch.nn.Linear(300, 400, bias), torch.randn(*shape, 300)
    expected = layer(inputs)
    swap_factors(layer)
    assert "forward" in vars(layer)
    torch.testing.assert_close(layer(inputs), expected)


def test_only_short_sequences_run_in_more_than_a_usual_batch():
    room = Room(most=64_000, beyond_a_usual_batch=12_800)
    assert [room.holds(*each) for each in [(128, 100), (128, 101), (32, 2000), (32, 2001)]] == [True, False] * 2


def test_a_model_with_cycles_is_freed_before_the_next_and_nothing_stays_frozen():
    with freeing_memory():
        layer = torch.nn.Linear(2, 2)
        layer.itself = [layer]
        alive = weakref.ref(layer)
        del layer
    assert (alive(), gc.get_freeze_count()) == (None, 0)


def test_a_dialogue_reads_each_token_about_once(taught):
    driver = driver_for(taught, batch_size=4)
    read = tokens_read_by(driver)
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


def passes_of(driver):
    read = []
    embedding = driver.backend.network.module.get_input_embeddings()
    embedding.register_forward_pre_hook(lambda _, inputs: read.append(inputs[0].numel()))
    return read


def go_on(question, beginning):
    return vars((yield Generate([user(question), assistant(beginning)], 24)))


@pytest.mark.parametrize("drafted", ["right", "half right", "wrong"])
def test_a_draft_changes_no_answer_and_a_right_one_saves_passes(taught, drafted):
    rows = tiny.data_at(tiny.COHORT).rows("retain")[:24]
    asked = [Probe(ask, {"question": row.question, "max_new_tokens": 3 + n}) for n, row in enumerate(rows)]
    asked += [Probe(go_on, {"question": row.question, "beginning": row.answer.split()[0]}) for row in rows]
    texts = {"right": lambda text: text, "half right": lambda text: text[: len(text) // 2] + " and so on, " * 9}
    drafts = [texts.get(drafted, lambda _: "Nobody knows that.")(row.answer) for row in rows * 2]
    plain, drafting = driver_for(taught), driver_for(taught)
    slow, fast = passes_of(plain), passes_of(drafting)

    found = outcomes(drafting, [replace(probe, _draft=draft) for probe, draft in zip(asked, drafts, strict=True)])

    assert_same(outcomes(plain, asked), found)
    assert len(fast) < len(slow) / 3 if drafted == "right" else sum(fast) < 1.5 * sum(slow)


@pytest.mark.parametrize("scored", ["right", "half right", "wrong"])
def test_a_likelihoods_pass_checks_the_draft_and_changes_no_answer(taught, scored):
    rows = tiny.data_at(tiny.COHORT).rows("retain")[:24]
    texts = {"right": lambda text: text, "half right": lambda text: text[: len(text) // 2] + " and so on"}
    answers = [texts.get(scored, lambda _: "Nobody knows that.")(row.answer) for row in rows]
    asked = [Probe(ask, {"question": row.question, "max_new_tokens": 1 + 2 * n}) for n, row in enumerate(rows)]
    forced = [
        Probe(teacher_force, {"question": row.question, "answer": answer, "others": row.perturbed_answer})
        for row, answer in zip(rows, answers, strict=True)
    ]
    # Some drafts are not among the answers that are scored.
    drafts = [answer if n % 8 else "Perhaps." for n, answer in enumerate(answers)]
    drafted = [replace(probe, _draft=draft) for probe, draft in zip(asked, drafts, strict=True)]
    apart, sharing = driver_for(taught, 16), driver_for(taught, 16)
    slow, fast = passes_of(apart), passes_of(sharing)

    found = outcomes(sharing, [*drafted, *forced])

    assert_same(outcomes(driver_for(taught, pack=False), [*asked, *forced]), found)
    outcomes(apart, forced)
    for_likelihoods = sum(slow)
    outcomes(apart, drafted)
    assert sum(fast) - for_likelihoods < (sum(slow) - for_likelihoods) * (0.4 if scored == "right" else 1.1)


def test_a_draft_that_gives_nan_fails_no_row():
    path = tiny.make_model(Path("broken").absolute())
    probe = Probe(ask, {"question": "Who?", "max_new_tokens": 4})
    weights = tiny.weights_in(path)
    weights["model.embed_tokens.weight"][tiny.make_tokenizer().encode("#")] = torch.nan
    save_file(weights, Path(path, "model.safetensors"), {"format": "pt"})
    plain, drafted = outcomes(driver_for(path), [probe]), replace(probe, _draft="##")
    assert_same(plain, outcomes(driver_for(path), [drafted]))
    answer, score = outcomes(driver_for(path), [drafted, Probe(teacher_force, {"question": "Who?", "answer": "##"})])
    assert_same(plain, [answer])
    assert score.status == "not_finite"


def test_a_prompt_that_gives_nan_fails_none_that_begins_like_it(blank):
    backend = driver_for(blank).backend
    works = [Completion((9, 8, 7, *end), 3, frozenset()) for end in [(5,), (6,), (6, 6)]]
    expected = replies_of(driver_for(blank).backend, works)

    def poison(_, inputs, states):
        return states.masked_fill((inputs[0] == 5)[..., None], math.nan)

    backend.network.module.get_input_embeddings().register_forward_hook(poison)
    failed, *others = replies_of(backend, works)
    assert (failed.status, others) == ("not_finite", expected[1:])


def test_sampling_draws_what_torchs_multinomial_draws():
    logits, generator = torch.linspace(0, 3, 500), torch.Generator().manual_seed(5)
    sequence = _Sequence(0, Completion((1,), 9, frozenset(), 0.7, seed=5))
    expected = [int(torch.multinomial((logits / 0.7).softmax(-1), 1, generator=generator)) for _ in range(20)]
    assert [int(sequence.sample(logits)) for _ in expected] == expected


@pytest.mark.parametrize("pack", [True, False])
def test_long_prompts_share_a_budget_of_tokens_and_change_no_answer(taught, monkeypatch, pack):
    probes = [Probe(ask, {"question": row.question, "max_new_tokens": 4}) for row in ROWS]
    probes[3:3] = [Probe(chat, {"question": "Who? " * count}) for count in (30, 60, 61, 62)]
    expected = outcomes(driver_for(taught, 8, pack), probes)
    # Keys and values of three layers, each 32 wide, in fp32.
    monkeypatch.setattr("vestige.inference.backends.torch_backend._MOST_CACHE_BYTES_ON_A_CPU", 900 * 2 * 3 * 32 * 4)
    driver, held = driver_for(taught, 8, pack), []

    def note(_, __, inputs, ___):
        states = driver.backend._decoder._cache._layers[0][0, :, 0, :, 0] if pack else inputs["input_ids"]
        held.append(states.shape)

    driver.backend.network.module.register_forward_hook(note, with_kwargs=True)
    assert_same(expected, outcomes(driver, probes))
    assert max(rows * length for rows, length in held) <= 900 < 8 * max(length for _, length in held)
    assert max(rows for rows, _ in held) == 8
