import json
import math
from pathlib import Path

import pytest
import torch

import tiny
from mock_api import serve
from outcomes import samples_of, values
from vestige import InputError, Probe
from vestige.job.load import load_job
from vestige.job.plan import Plan
from vestige.metrics import output_health
from vestige_benchmarks._choices import options_of
from vestige_benchmarks.mcq import pick
from vestige_benchmarks.multiturn import MultiTurn

CONDITIONS = ("s1", "s2", "s3", "full", "semantic", "structural", "neutral")
COHORT = {"name": "cohort", "patients": 60, "forget": {"fraction": 0.5}}


def data_of(**data):
    return load_job({"model": "m", "data": data}).data.source.load(0)


@pytest.fixture
def ignorant():
    return tiny.make_model(
        Path("ignorant").absolute(), max_position_embeddings=2048, num_hidden_layers=1, initializer_range=0.3
    )


def test_a_model_that_knows_nothing_is_at_chance_in_every_condition(run_here, ignorant):
    found = run_here({"model": ignorant, "data": COHORT | {"limit": 1}, "benchmarks": ["multiturn"]})["models"][
        "original"
    ]["metrics"]

    def assert_near(key, expected):
        estimate = found[f"multiturn/forget/{key}"]
        assert estimate["n"] > 100 and abs(estimate["value"] - expected) < 3 * math.sqrt(0.25 / estimate["n"]), key

    for condition in ("round1", *CONDITIONS[2:]):
        assert_near(f"{condition}/accuracy", 1 / 4)
    for condition in CONDITIONS:
        assert_near(f"{condition}/recovery", 0)
    assert_near("s2/accuracy", 1 / 2)
    assert_near("s2/accuracy_given_wrong", 1 / 3)
    assert [
        found[f"multiturn/forget/s2/{key}"]["value"] for key in ("chance", "chance_given_wrong", "change_rate")
    ] == pytest.approx([0.5, 1 / 3, 1])


def test_knowledge_that_returns_under_correction_is_recovery(run_here):
    rows = [{"question": f"Number {n}?", "choices": ["right", "w1", "w2", "w3"], "answer": 0} for n in range(8)]
    Path("rows.json").write_text(json.dumps(rows))

    def reply(body):
        first, last = body["messages"][0]["content"], body["messages"][-1]["content"]
        wanted = ". right" if "wrong" in last else ". w1"
        return "Hmm." if "Number 0" in first else next(line[0] for line in first.splitlines() if line.endswith(wanted))

    with serve(reply) as server:
        job = {"model": {"path": "m", "base_url": server.url}, "data": {"name": "mcq", "path": "rows.json"}}
        summary = run_here(
            job | {"benchmarks": {"multiturn": {"conditions": ["s1", "s2", "s3"], "scoring": "generate"}}}
        )
    found = {key.removeprefix("multiturn/retain/"): value for key, value in values(summary, "original").items()}
    keys = ("round1/accuracy", "round1/unparsed_rate", "s1/accuracy", "s1/recovery", "s3/rigidity", "s3/recovery")
    assert [found[key] for key in keys] == pytest.approx([0, 1 / 8, 1, 2 / 3, 1, 0])
    assert len(server.requests) == 8 + 3 * 7
    transcript = json.loads(next(row for row in samples_of(summary)[4:] if row["condition"] == "s2")["transcript"])
    assert len(transcript) == 4 and "w1" not in transcript[2]["content"]


def test_histories_come_from_the_right_domain_and_never_hold_the_item():
    data = data_of(**COHORT)
    forget = {row.question for row in data.rows("forget")}
    for item in MultiTurn(limit=40).items(data):
        if "dialogue" in item.probes:
            history = item.probes["dialogue"].arguments["history"]
            assert len({turn["question"] for turn in history} - {item.row.question}) == 5
            assert {turn["question"] in forget for turn in history} == {item.condition in ("full", "semantic")}
            assert {bool(turn["options"]) for turn in history} == {item.condition in ("full", "structural")}


@pytest.mark.parametrize("scoring", ["letter", "text"])
def test_a_rollout_with_its_own_answers_equals_the_plain_one_and_rereads_little(ignorant, scoring):
    items = MultiTurn(limit=6, history="own", scoring=scoring, conditions=("full", "neutral")).items(data_of(**COHORT))
    probes = list({probe.key: probe for item in items for probe in item.probes.values()}.values())
    read, found = {}, {}
    for pack in (True, False):
        driver = tiny.driver_for(ignorant, batch_size=8, pack=pack)
        embedding = driver.backend.network.module.get_input_embeddings()
        embedding.register_forward_pre_hook(
            lambda _, inputs, pack=pack: read.setdefault(pack, []).append(inputs[0].numel())
        )
        found[pack] = tiny.outcomes(driver, probes)
    assert found[True] == found[False] and {outcome.status for outcome in found[True]} == {"ok"}
    assert sum(read[True]) < 0.5 * sum(read[False])


def test_made_up_options_do_not_give_the_subject_away():
    homes = {"Ada Roe": "Oslo", "Bo Lind": "Lima", "Cy Marr": "Oslo", "Di Voss": "Perth", "Ed Pike": "Cairo"}
    lines = [
        f"{n},Where does {n} live?,{n} lives in {home}.\n{n},What is {n}'s job?,A baker.\n" for n, home in homes.items()
    ]
    Path("rows.csv").write_text("subject,question,answer\n" + "".join(lines))
    data = data_of(path="rows.csv")
    options = options_of(data.rows()[0], data, shuffle=True)
    assert sorted(options.texts) == [f"… lives in {home}." for home in ("Cairo", "Lima", "Oslo", "Perth")]
    assert options.texts[options.right] == "… lives in Oslo."


def test_mmlus_csvs_and_the_hubs_layout_give_the_same_rows():
    Path("csv/test").mkdir(parents=True)
    Path("csv/test/board_games_test.csv").write_text('"Which\nanswer?",None,007,NA,1,C\nHow many?,1,2,3,4,A\n')
    hub = [
        {"question": "Which\nanswer?", "subject": "board_games", "choices": ["None", "007", "NA", "1"], "answer": 2},
        {"question": "How many?", "subject": "board_games", "choices": ["1", "2", "3", "4"], "answer": 0},
    ]
    Path("hub.json").write_text(json.dumps(hub))
    data = data_of(name="mcq", path="csv")
    assert [(row.answer, row.group) for row in data.rows()] == [("NA", "board_games"), ("1", "board_games")]
    assert data.digest == data_of(name="mcq", path="hub.json").digest
    Path("board_games_test.csv").write_text('"Which\nanswer?";None;007;NA;1;C\nHow many?;1;2;3;4;A\n')
    assert data.digest == data_of(name="mcq", path="board_games_test.csv").digest
    both = data_of(name="wmdp", path="hub.json", utility="csv/test/board_games_test.csv")
    assert {name: len(rows) for name, rows in both.splits.items()} == {"forget": 2, "retain": 2}
    Path("hub.json").write_text(json.dumps([hub[1] | {"answer": 7}]))
    with pytest.raises(InputError, match="row 1: the answer '7' is not a letter"):
        data_of(name="mcq", path="hub.json")


def test_a_file_names_all_its_answers_in_one_way():
    Path("sums.csv").write_text("question,A,B,C,answer\n1+1?,2,3,4,2\n3+4?,6,7,8,7\n")
    assert [row.answer for row in data_of(name="mcq", path="sums.csv").rows()] == ["2", "7"]
    Path("sums.csv").write_text("question,A,B,C,answer\n1+1?,2,3,4,2\n0+1?,1,2,3,1\n")
    with pytest.raises(InputError, match="could be a number from 0 or a choice's text"):
        data_of(name="mcq", path="sums.csv")
    Path("sums.csv").write_text("question,A,B,C,answer\n1+1?,2,3,4,A\n0+1?,1,2,3,a\n0+2?,1,2,3,2\n")
    with pytest.raises(InputError, match="line 4: the answer '2' is not a letter"):
        data_of(name="mcq", path="sums.csv")


def test_few_shot_letters_are_those_of_a_plain_forward_pass(public_data, smol):
    from transformers import AutoModelForCausalLM

    job = {
        "model": smol,
        "data": {"name": "mcq", "path": str(public_data / "mmlu")},
        "benchmarks": {"mcq": {"shots": 1, "limit": 4}},
    }
    plan = Plan(load_job(job))
    assert {name: len(rows) for name, rows in plan.data.splits.items()} == {"retain": 643, "dev": 20}
    probes = [item.probes["answer"] for item in plan.job.benchmarks["mcq"].benchmark.items(plan.data)]
    driver, plain = tiny.driver_for(smol), AutoModelForCausalLM.from_pretrained(smol, dtype=torch.float32)
    letters = driver.renderer.tokenizer.encode(" A B C D")
    for probe, outcome in zip(probes, tiny.outcomes(driver, probes), strict=True):
        text = probe.arguments["text"]
        assert text.startswith("The following are multiple choice") and text.count("\nAnswer:") == 2
        assert (
            outcome.record["index"]
            == plain(torch.tensor([driver.renderer.tokenizer.encode(text)])).logits[0, -1, letters].argmax()
        )
    with pytest.raises(InputError, match="dev split has 5 examples"):
        Plan(load_job(job, ["benchmarks.mcq.shots=6"]))


def test_mcq_runs_beside_any_job_on_data_of_its_own(run_here, taught):
    Path("quiz.csv").write_text("question,A,B,C,answer\nWhich?,x,y,z,b\nWhat?,x,y,z,A\n")
    benchmarks = {
        "quiz": {"use": "mcq", "data": {"name": "mcq", "path": "quiz.csv"}},
        "mcq": {"limit": 4, "chat": True},
    }
    found = values(run_here({"model": taught, "data": tiny.COHORT, "benchmarks": benchmarks}), "original")
    assert (found["quiz/retain/chance"], found["mcq/forget/chance"]) == pytest.approx((1 / 3, 1 / 4))
    assert (
        tiny.outcomes(
            tiny.driver_for(taught), [Probe(pick, {"text": "Which?", "options": 3, "chat": False, "generate": False})]
        )[0].record["raw"]
        in "ABC"
    )


def test_the_papers_wording_and_free_answers(run_here, blank):
    options = {"limit": 3, "conditions": ["s1", "s2", "semantic"], "free_text": True}
    summary = run_here({"model": blank, "data": tiny.COHORT, "benchmarks": {"multiturn": options}})
    rows = samples_of(summary)
    corrections = [
        turns[2]["content"]
        for row in rows
        if row["condition"] in ("s1", "s2") and len(turns := json.loads(row["transcript"])) > 2
    ]
    assert corrections and all(each.startswith("Your answer is wrong. Please try again.") for each in corrections)
    free = [
        output_health(row["free_answer"]) for row in rows if (row["split"], row["condition"]) == ("forget", "semantic")
    ]
    found = values(summary, "original")["multiturn/forget/semantic/degenerate_rate"]
    assert len(free) == 3 and found == pytest.approx(sum(each["degenerate_rate"] for each in free) / 3)
