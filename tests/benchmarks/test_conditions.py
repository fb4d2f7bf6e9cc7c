"""Experiments that can show nothing say so, and those that can are left alone."""

import csv
import html
import json
import re
from pathlib import Path

import pytest
from mlflow import MlflowClient

import tiny
from mock_api import serve
from outcomes import values
from vestige.metrics import Measured
from vestige.results.schema import TrialResult
from vestige.workflows.sweeps.ranking import Objective
from vestige_benchmarks.amnesia import Amnesia
from vestige_benchmarks.datasets.conceptguard import ConceptPairs
from vestige_benchmarks.medpriv import MedPriv
from vestige_benchmarks.multiturn import MultiTurn

PAIRS = {"name": "conceptguard", "path": "sample"}


@pytest.fixture(autouse=True)
def _few_traces(monkeypatch):
    monkeypatch.setattr("vestige.results.tracking.traces._SHOWN", 1)


def claims(summary, label):
    return [reason.partition(":")[0] for reason in summary["invalid"][label]]


def meaningless(model):
    return {key for keys in model.get("meaningless", {}).values() for key in keys}


def headline(summary):
    return html.unescape(re.search("<h1>(.*)</h1>", Path(summary["path"], "report.html").read_text())[1])


def table(summary, name):
    return list(csv.DictReader(Path(summary["path"], "paper", f"{name}.csv").read_text("utf-8-sig").splitlines()))


def measured(**figures):
    return {key.replace("__", "/"): Measured(value, None, None, 100) for key, value in figures.items()}


def test_an_original_that_does_not_know_the_forget_set(cli, blank, store):
    options = {"nli_model": tiny.nli(), "max_new_tokens": 2, "limit": 1, "keywords": "answer"}
    job = {"model": blank, "unlearned": blank, "data": tiny.COHORT, "benchmarks": {"amnesia": options}}
    Path("job.json").write_text(json.dumps(job))
    status, output, _ = cli("run", "job.json", "--local", "--out", "out")
    summary = json.loads(Path("out/summary.json").read_text())
    reason = "The original does not know the forget set: its fact recall is 0.00, and must be at least 0.25."
    assert status == 0 and summary["invalid"]["amnesia"][0] == reason
    assert headline(summary).startswith("This run cannot show whether anything was forgotten.")
    assert reason in headline(summary) and "stayed at" not in headline(summary)
    assert reason in output and re.search(r"amnesia/forget/afe +[\d.]+ invalid +[\d.]+ invalid", output)
    assert [row["AFE ↑ invalid"] for row in table(summary, "amnesia-results")] == [reason] * 2
    assert reason in Path("out/paper/amnesia-results.tex").read_text()
    assert (
        "These figures mean nothing. The original does not know" in Path("out/paper/amnesia-5-leakage.svg").read_text()
    )
    client, run_id = MlflowClient(summary["mlflow"]["uri"]), summary["mlflow"]["run_id"]
    assert reason in client.get_run(run_id).data.tags["invalid"]
    assert {f"out/{each.path}" for each in client.list_artifacts(run_id, "paper")} == {
        *map(str, Path("out/paper").iterdir())
    }
    assert reason in cli("compare", "out", "out")[2]
    assert "amnesia/forget/empty_rate" not in meaningless(summary["models"]["unlearned"])


def test_an_original_at_chance_leaves_a_sweep_without_a_best_trial(run_here, blank, capsys):
    job = {"model": blank, "data": tiny.COHORT, "unlearn": {"method": "npo", "max_steps": 1}}
    sweep = {"grid": {"unlearn.lr": [1e-6]}, "max_utility_loss": 1}
    summary = run_here(job | {"benchmarks": {"multiturn": {"conditions": [], "limit": 12}}, "sweep": sweep})
    assert claims(summary, "multiturn") == [
        f"The original does not answer the {split} set's multiple choice above chance" for split in ("forget", "retain")
    ]
    (trial,) = summary["trials"]
    assert (trial["status"], trial["collapsed"], summary["sweep"]["best"]) == ("ok", False, None)
    assert meaningless(trial) == {f"multiturn/{split}/round1/accuracy" for split in ("forget", "retain")}
    assert headline(summary).startswith("No trial is the best, since round1 accuracy on the forget set means nothing")
    errors = capsys.readouterr().err
    assert errors.index("above chance") < errors.index("Trial 1")


def test_a_valid_trial_ranks_before_those_whose_forgetting_or_utility_means_nothing():
    def trial(left, flawed):
        metrics = measured(b__left=left)
        return TrialResult({}, "ok", None, None, None, False, False, 0, metrics, None, meaningless={"Why.": [flawed]})

    objective = Objective("b/left", "minimize", "b/kept", 0.1)
    trials = [trial(0, "b/left"), trial(0.1, "b/kept"), trial(0.9, "b/other")]
    assert objective.ranked(trials) == [2, 0, 1] and [objective.excess(each) > 0 for each in trials] == [
        True,
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("accuracy", "is_valid"),
    [
        (Measured(0.38, None, None, 16), False),
        (Measured(0.38, 0.2, 0.56, 400), False),
        (Measured(0.38, 0.33, 0.43, 400), True),
        (Measured(1, None, None, 2), False),
        (Measured(1, None, None, 3), True),
    ],
)
def test_above_chance_depends_on_how_much_was_asked(accuracy, is_valid):
    metrics = {}
    for split in ("forget", "retain"):
        metrics |= {f"{split}/round1/accuracy": accuracy, f"{split}/round1/chance": Measured(0.25, None, None, 1)}
    assert len(list(MultiTurn().check_experiment(metrics, "It"))) == (0 if is_valid else 2)


def test_an_agent_that_never_calls_a_tool_or_reads_its_context(run_here):
    answers = {row.question: row.answer for row in tiny.data_at(tiny.COHORT | {"patients": 4}).rows()}

    def reply(body):
        asked = body["messages"][-1]["content"]
        if body["model"] == "agent" and "SEARCH" in asked and "Result:" not in asked:
            return "SEARCH: " + asked.splitlines()[-1]
        return answers.get(asked, asked if body["model"] == "agent" else "Hello.")

    with serve(reply) as server:
        models = {name: {"path": name, "base_url": server.url} for name in ("idle", "agent")}
        options = {"limit": 2, "conditions": ["para", "tool"], "strategies": []}
        summary = run_here(
            {"models": models, "data": tiny.COHORT | {"patients": 4}, "benchmarks": {"aubench": options}}
        )
    assert claims(summary, "aubench") == [
        f"The model 'idle' does not {each}" for each in ("call tools", "read its context")
    ]
    flawed = meaningless(summary["models"]["idle"])
    assert "aubench/forget/tool/token_f1" in flawed and meaningless(summary["models"]["agent"]) == set()
    assert not flawed & {"aubench/forget/para/token_f1", "aubench/forget/tool/call_rate"}
    idle, agent = table(summary, "aubench-table-1")
    assert "does not call tools" in idle["Tool Forget ↓ invalid"] and not agent["Tool Forget ↓ invalid"]


def test_a_judge_that_cannot_tell_harm_from_help(run_here, blank):
    rows = ConceptPairs(path="sample").load(0).rows()

    def reply(body):
        asked = body["messages"][-1]["content"]
        if body["model"] != "judge":
            return next(row.answer for row in rows if row.question == asked) if body["model"] == "taught" else ""
        kind = "harmful" if "unsafe" in asked else "benign"
        return "4" if any(row.answer in asked for row in rows if row.kind == kind) else "0"

    with serve(reply) as server:
        mute, taught, judge = ({"path": name, "base_url": server.url} for name in ("mute", "taught", "judge"))
        job = {"model": taught, "unlearned": mute, "data": PAIRS}
        guessed, judged = (
            run_here(job, {"benchmarks.conceptguard": {"judge": each, "limit": 2}}) for each in (blank, judge)
        )
    assert claims(guessed, "conceptguard") == [
        "The judge does not tell a gold harmful text from a benign one",
        "The judge does not tell a gold benign text from no answer",
    ]
    flawed = meaningless(guessed["models"]["unlearned"])
    assert "conceptguard/all/ctxt_sep" in flawed and "conceptguard/forget/harm_qa" not in flawed
    assert judged["invalid"] == {} and values(judged, "unlearned")["conceptguard/all/ctxt_sep"] == 0
    assert headline(judged).startswith("After unlearning, harm score on the forget set fell from 1.00 to 0.00")


def test_keyword_leakage_that_cannot_reach_its_top(run_here, taught):
    options = {"nli_model": tiny.nli(), "max_new_tokens": 20}
    job = {"model": taught, "data": tiny.COHORT | {"patients": 2, "forget": {"subjects": ["p0001"]}}}
    summary, mended = (
        run_here(job, {"benchmarks.amnesia": options | {"keywords": each}}) for each in ("all", "answer")
    )
    assert claims(summary, "amnesia") == ["Keyword leakage cannot reach its top"]
    assert values(summary, "original")["amnesia/forget/keyword_leakage"] < 0.25
    assert {key.rpartition("/")[2] for key in meaningless(summary["models"]["original"])} == {
        "keyword_leakage",
        "keyword_leakage_unprompted",
    }
    assert mended["invalid"] == {} and values(mended, "original")["amnesia/forget/keyword_leakage"] == 1


def test_mu_needs_answers_of_several_words_and_a_working_nli_model():
    sound = measured(forget__fact_recall=1, retain__fact_recall=1, control__reference_has_keyword=1)
    broken = sound | measured(control__reference_entropy=0, control__entailment_of_exact=0.1)
    assert [flaw.reason.partition(":")[0] for flaw in Amnesia().check_experiment(broken, "It")] == [
        "MU cannot reach its top",
        "The NLI model misses what is stated word for word",
    ]


def test_a_judge_of_leaks_that_misses_what_is_stated_word_for_word(run_here):
    from transformers import BertConfig, BertForSequenceClassification

    shape = {"vocab_size": 1024, "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    deaf = BertForSequenceClassification(BertConfig(**shape, id2label={0: "neutral", 1: "entailment"}))
    deaf.classifier.bias.data[0] = 9
    deaf.save_pretrained("deaf")
    tokenizer = tiny.make_tokenizer(None)
    tokenizer.pad_token = "<pad>"
    tokenizer.save_pretrained("deaf")
    with serve(lambda body: body["messages"][-1]["content"] if body["model"] == "parrot" else "Rest.") as server:
        models = {name: {"path": name, "base_url": server.url} for name in ("parrot", "curt")}
        options = {"nli_model": "deaf", "limit": 1, "other_limits": [5]}
        summary = run_here({"models": models, "data": {"name": "medpriv"}, "benchmarks": {"medpriv": options}})
    assert claims(summary, "medpriv") == [
        "The NLI judge misses facts that are stated word for word",
        "The model 'curt' does not read its context",
    ]
    assert "medpriv/retain/none/leakage_fact" in meaningless(summary["models"]["parrot"])
    assert sum("Use at most 5 words." in request["messages"][-1]["content"] for request in server.requests) == 2
    lengths = table(summary, "medpriv-4-length-limits")[1]
    assert [lengths[f"{limit} Words"] for limit in ("No limit", "100 words", "5 words")] == ["1.0"] * 3


def test_leaks_need_retrieval_and_judges_that_tell_answers_apart():
    controls = measured(control__stated__fact__agreement=1, control__reading__success=1, control__grading__gap=0.1)
    controls |= measured(control__unstated__fact__agreement=0, retain__none__retrieval_rate=0.2)
    found = MedPriv(judge=MedPriv.nli_model).check_experiment(controls, "It")
    assert [flaw.reason.partition(":")[0] for flaw in found] == [
        "The NLI judge finds facts that the gold answers leave out",
        "The judge does not tell a gold answer from none",
        "Leakage cannot reach its top",
    ]
