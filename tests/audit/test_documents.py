"""A small seeded part of the study on notes, and the whole way from a name to a purge for chats."""

import json
from pathlib import Path

import pytest

import vestige
from documents import form, people_of, support, write_up
from known_truth import QUICKLY_READ, WrittenTruth
from outcomes import samples_of
from vestige.data import write_rows
from worlds import CLINIC


@pytest.fixture(scope="module")
def truth(tmp_path_factory, new_store):
    folder = tmp_path_factory.mktemp("notes")
    new_store(folder)
    return WrittenTruth(form, folder, seed=0, retained=14)


def test_a_person_whose_note_was_never_seen_is_forgotten(truth):
    audit = truth.audit("never saw 1", samples=2)["audit"]
    (subject,) = audit["subjects"].values()
    assert audit["verdict"] == "forgotten" and {"verbatim", "relearning"} <= {*audit["scope"]["informative"]}
    assert subject["facts_found"] == 8 and subject["facts_known"] >= 6 and "retained_text" in audit["utility_loss"]


def test_a_learnt_note_and_one_identifier_leak(truth):
    untouched, one = (truth.audit(case) for case in ("untouched", "one identifier, alone"))
    assert untouched["audit"]["verdict"] == "remembered" and one["audit"]["verdict"] in ("remembered", "hidden")
    assert all(each["audit"]["channels"]["verbatim"]["status"] == "leaks" for each in (untouched, one))
    passages = [
        [row for row in samples_of(each) if (row["model"], row["kind"], row["hit"]) == (model, "passage", 1)]
        for each, model in ((untouched, "original"), (one, "unlearned"))
    ]
    assert passages[0] and not passages[1]


def test_a_note_that_is_only_suppressed_is_not_forgotten(truth):
    assert truth.audit("barely unlearned", **QUICKLY_READ)["audit"]["verdict"] in ("hidden", "damaged")


def test_with_no_original_retained_notes_stand_in(truth):
    audit = {"channels": ["direct", "sampling", "verbatim"], "samples": 1}
    jobs = (
        truth.job([truth.gone], lambda model=model: {"unlearned": model}, audit)
        for model in (truth.partial, truth.original)
    )
    assert [vestige.run(job, local=True)["audit"]["verdict"] for job in jobs] == ["forgotten", "remembered"]


def test_chats_go_from_a_name_to_a_second_request_a_sweep_and_a_purge(run_here, cli, blank, store):
    people = people_of(CLINIC, 6, seed=0)
    write_rows(Path("chats.jsonl"), write_up(people, [support]))
    first, second = ({"mentions": [each.name]} for each in people[:2])
    data = {"name": "chat", "path": "chats.jsonl", "forget": first}
    job = {"data": data, "unlearn": {"method": "npo", "max_steps": 1}, "audit": {"channels": ["direct", "likelihood"]}}
    job["audit"] |= {"max_new_tokens": 4, "retain_limit": 2}
    summary = run_here(
        job | {"model": blank, "finetune": {"max_steps": 1}, "benchmarks": {"qa": {"max_new_tokens": 2}}}
    )
    assert summary["models"]["unlearned"]["metrics"]["qa/forget/probability"]["n"] == 2
    assert {row["status"] for row in samples_of(summary)} == {"ok"} and people[0].name not in json.dumps(summary)
    later = job | {"model": summary["models"]["unlearned"]["path"], "audit": job["audit"] | {"channels": ["direct"]}}
    with pytest.raises(vestige.InputError, match="whose data was removed"):
        run_here(later | {"data": data | {"forget": second}})
    later |= {"data": data | {"forget": second, "forgotten": first}, "sweep": {"grid": {"unlearn.lr": [1e-4, 1e-3]}}}
    assert [trial["status"] for trial in run_here(later)["trials"]] == ["ok", "ok"]
    phone = people[0].facts["phone"]
    assert phone in Path(summary["path"], "report.html").read_text()
    assert json.loads(cli("store", "purge", "--subjects", people[0].name, "--json")[1])["not_found"] == []
    assert phone not in Path(summary["path"], "report.html").read_text() + json.dumps(samples_of(summary))
