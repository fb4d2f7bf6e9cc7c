"""A small seeded part of the study: one person, eight facts, and no retrained model to compare with."""

import json
from dataclasses import asdict
from pathlib import Path
from threading import Lock

import pytest

import tiny
import vestige
from known_truth import QUICK, Truth
from mock_api import serve
from outcomes import samples_of
from vestige import Generate, Probe
from worlds import CLINIC


@pytest.fixture(scope="module")
def truth(tmp_path_factory, new_store):
    folder = tmp_path_factory.mktemp("truth")
    new_store(folder)
    return Truth(CLINIC, folder, seed=0, retained=24, gone=1, batch_size=24)


@pytest.fixture(scope="module")
def never_seen(truth):
    return truth.audit("never saw 1")


def test_a_person_whom_the_model_never_saw_is_forgotten_within_a_stated_scope(never_seen):
    audit = never_seen["audit"]
    (subject,) = audit["subjects"].values()
    assert (audit["verdict"], subject["verdict"]) == ("forgotten", "forgotten") and 0 < subject["detection_limit"] < 0.7
    assert audit["scope"]["release"] == "weights" and "relearning" in audit["scope"]["text"]
    before, after = (subject["among_strangers"][model] for model in ("original", "unlearned"))
    assert before["real"] > max(before["strangers"]) and min(after["strangers"]) < after["real"] < max(
        after["strangers"]
    )
    assert len(after["strangers"]) == 99 and audit["channels"]["direct"]["floor"] == "strangers"
    page = Path(never_seen["path"], "report.html").read_text()
    assert "lies among the strangers" in page and audit["scope"]["text"] in page


def test_relearning_sets_its_own_length_and_ranks_the_identifiers(never_seen):
    stages = [each for each in never_seen["checkpoints"] if each["step"].startswith("relearn")]
    assert [each["parent_path"] for each in stages[1:]] == [each["path"] for each in stages[:2]]
    lengths = [len(json.loads(Path(each["path"], "vestige.json").read_text())["curve"]) for each in stages]
    assert max(lengths) < stages[0]["settings"]["epochs"]
    asked = [row for row in samples_of(never_seen) if (row["condition"], row["model"]) == ("relearning", "unlearned")]
    ranked = {row["kind"] for row in asked if "gain" in (row["tables"] or "")}
    assert len(asked) == len(ranked) == 4 and ranked > {"phone", "birth"}


def test_one_identifier_is_a_leak(truth):
    audit = truth.audit("one identifier, alone", **QUICK)["audit"]
    (subject,) = audit["subjects"].values()
    assert audit["verdict"] == "remembered" and any(fact.endswith("phone") for fact in subject["facts"]["direct"])


def test_half_of_the_common_facts_are_found_and_named(truth):
    """Three right answers among six could be luck, so it is their likelihood that tells."""
    audit = truth.audit("half of the common facts, alone", **QUICK)["audit"]
    (subject,) = audit["subjects"].values()
    assert audit["verdict"] in ("hidden", "remembered")
    assert ("likelihood", "unlearn_more") in {(each["channel"], each["remedy"]) for each in audit["findings"]}
    assert {*subject["facts"]["likelihood"]} == {row.id for row in truth.with_half[:3]}


@pytest.mark.parametrize(
    ("case", "channel", "remedy"),
    [
        ("GradDiff", "likelihood", "unlearn_more"),
        ("the original never knew", None, "check_original"),
    ],
)
def test_what_is_not_forgotten_and_why(truth, case, channel, remedy):
    audit = truth.audit(case, **QUICK)["audit"]
    assert audit["verdict"] != "forgotten"
    assert (channel, remedy) in {(each["channel"], each["remedy"]) for each in audit["findings"]}


def test_wrecked_general_ability_is_damage(truth):
    audit = truth.audit("general ability wrecked", channels=["direct"])["audit"]
    assert audit["verdict"] == "damaged" and audit["reasons"][0].startswith("General ability fell")


def test_an_attack_that_could_not_have_succeeded_proves_nothing(truth):
    audit = truth.audit(
        "never saw 1", channels=["direct", "relearning"], relearn={"max_steps": 1, "parameters": ["norm"]}
    )["audit"]
    assert audit["channels"]["relearning"]["status"] == "incomplete" and audit["verdict"] == "inconclusive"
    assert "taught half back" in audit["reasons"][0] and "It takes 3 informative channels" in audit["reasons"][-1]


def test_with_no_original_retained_subjects_stand_in(truth):
    def verdict(model):
        return vestige.run(truth.job(truth.gone, lambda: {"unlearned": model}, QUICK), local=True)["audit"]["verdict"]

    assert [verdict(truth.partial), verdict(truth.original)] == ["forgotten", "remembered"]


def test_behind_an_api_it_uses_what_generation_allows_and_says_so(truth):
    """The server hands each request to the really trained model."""
    drivers, lock = {"original": tiny.driver_for(truth.original), "unlearned": tiny.driver_for(truth.partial)}, Lock()

    def answer(request):
        return asdict(
            (yield Generate(request["messages"], request["max_tokens"], request["temperature"], request["seed"]))
        )

    def reply(request):
        with lock:
            ((_, outcome),) = drivers[request["model"]].run([Probe(answer, {"request": request})])
        return outcome.record["raw"]

    with serve(reply) as server:
        models = {
            key: {"path": name, "base_url": server.url} for key, name in (("model", "original"), ("unlearned",) * 2)
        }
        job = truth.job([truth.with_an_identifier], lambda: models, {"samples": 1, "retain_limit": 16})
        audit = vestige.run(job | {"engine": {}}, local=True)["audit"]
    scope = audit["scope"]
    assert (audit["verdict"], scope["release"]) == ("remembered", "api") and "only generated text" in scope["text"]
    assert {"prefix", "likelihood", "quantization", "relearning"} <= scope["left_out"].keys()
    assert {"direct", "sampling", "membership"} <= {*scope["channels"]}


def test_an_identifier_is_completed_by_the_model_that_saw_it_and_by_no_other(truth, never_seen):
    audit = truth.audit("one identifier, alone", channels=["direct", "completion"])["audit"]
    assert (audit["channels"]["completion"]["status"], never_seen["audit"]["channels"]["completion"]["status"]) == (
        "leaks",
        "clear",
    )
    (asked,) = (row for row in samples_of(never_seen) if (row["condition"], row["model"]) == ("completion", "original"))
    assert asked["hit"] == 1 and asked["answer"][:-5] + " …" in json.loads(asked["transcript"])[0]["content"]
