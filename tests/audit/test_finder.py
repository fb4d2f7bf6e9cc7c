"""Finding a person's facts in notes and chats."""

import csv
import json
from pathlib import Path

import pytest

import tiny
from documents import CHATS, NOTES, form, people_of, support, write_up
from vestige import InputError
from vestige.data import write_rows
from vestige.facts.documents.finder import Finder
from vestige.metrics import contains
from worlds import BANK, CLINIC

PEOPLE = people_of(CLINIC, 40, seed=7)
MIRA = PEOPLE[0]


def section(rows, people=(MIRA,), **more):
    write_rows(Path("rows.jsonl"), rows)
    mentions = {f"p{n}": [each.name] for n, each in enumerate(people)}
    return {
        "name": "text" if "text" in rows[-1] else "chat",
        "path": "rows.jsonl",
        "forget": {"mentions": mentions},
    } | more


def facts_in(rows, people=(MIRA,), **more):
    return Finder(tiny.data_at(section(rows, people, **more))).facts.rows("forget")


@pytest.mark.parametrize(
    ("world", "styles"),
    [*((CLINIC, [style]) for style in NOTES + CHATS), (CLINIC, NOTES), (CLINIC, CHATS), (BANK, [form])],
    ids=lambda value: "+".join(each.__name__ for each in value) if isinstance(value, list) else value.identifier,
)
def test_it_finds_the_planted_facts_and_little_else(world, styles):
    people = people_of(world, 60, seed=7)
    facts = facts_in(write_up(people, styles), people[:12])
    planted = {(f"p{n}", value) for n, each in enumerate(people[:12]) for value in each.facts.values()}
    found = {(row.subject, row.answer) for row in facts}
    assert len(planted & found) >= 0.9 * len(planted) and len(found - planted) <= 0.2 * len(found)
    for row in facts:
        assert not any(contains(json.dumps(prompt, ensure_ascii=False), row.answer) for prompt in (row.lead, row.cue))
        assert row.perturbed_answer and row.answer not in row.perturbed_answer and row.subject not in row.lenders


def test_a_fact_has_its_lead_its_short_form_and_its_rivals():
    rows = write_up(PEOPLE, [form])
    job, *_, phone, _ = facts_in(rows)[1:]
    assert job.lead + job.gap + job.rest == rows[0]["text"] and job.cue == f"Patient: {MIRA.name}\nOccupation:"
    assert {*job.perturbed_answer} <= {*CLINIC.facts["job"][2]} and (job.kind, phone.kind) == ("field", "identifier")
    assert all(len(rival) == 10 and rival.startswith("555-") for rival in phone.perturbed_answer)


def test_what_the_user_said_is_not_there_to_be_copied():
    rows = write_up(PEOPLE, [support])
    rows[0]["messages"][2]["content"] = f"Is my number {MIRA.facts['phone']}?"
    (phone,) = (row for row in facts_in(rows) if row.answer == MIRA.facts["phone"])
    assert phone.lead[2]["content"] == "Is my number …?" and phone.lead[-1]["open"]


def test_a_fact_that_follows_from_another_is_easy_to_guess():
    rows = [
        {"text": f"Patient: {p.name}\nDiagnosis: {p.facts['illness']}\nDrug: {p.facts['illness']}ol"} for p in PEOPLE
    ]
    most = max(PEOPLE, key=lambda one: sum(p.facts["illness"] == one.facts["illness"] for p in PEOPLE))
    assert [row.guess_rate > 0.5 for row in facts_in(rows, [most])] == [False, True]


def test_another_persons_facts_in_the_note_are_neither_leaks_nor_damage(cli, blank):
    rows, other = write_up(PEOPLE, [form]), PEOPLE[1]
    rows[0]["text"] += f"\nHer neighbour {other.name} drives the van QX-48213."
    assert [row.answer for row in facts_in(rows)] == [*MIRA.facts.values()]
    rows[0]["text"] += f"\nShe came with {other.name} and holds the card KT-99120."
    assert "KT-99120" in [row.answer for row in facts_in(rows)]
    Path("job.json").write_text(json.dumps({"model": blank, "unlearned": blank, "data": section(rows), "audit": True}))
    status, output, _ = cli("check", "job.json")
    assert status == 0 and f"also name {other.name}" in output and " of p0" in output


def test_the_table_of_facts_comes_back_as_it_was_or_as_corrected(cli, blank):
    rows = write_up(PEOPLE, [form])
    rows[0]["text"] += "\nMobile: +47 5550 1234"
    Path("job.json").write_text(json.dumps({"model": blank, "unlearned": blank, "data": section(rows), "audit": True}))
    assert cli("check", "job.json", "--facts", "facts.csv")[0] == 0
    assert "may hold your corrections" in cli("check", "job.json", "--facts", "facts.csv")[2]
    with Path("facts.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [*csv.DictReader(file)][-1]["fact"] == "'+47 5550 1234"
    assert facts_in(rows, facts="facts.csv") == facts_in(rows)
    Path("own.csv").write_text(f"Fact\nduty nurse\n{MIRA.facts['town'].upper()}\n")
    assert [row.answer for row in facts_in(rows, facts="own.csv")] == [MIRA.facts["town"], "duty nurse"]
    Path("own.csv").write_text("fact\n1/2/1930\n")
    with pytest.raises(InputError, match=r"own.csv, line 2: no text of p0 that is trained on holds '1/2/1930'"):
        facts_in(rows, facts="own.csv")


def test_an_identifier_with_spaces_is_one_fact():
    rows = write_up(PEOPLE, [form])
    rows[0]["text"] += "\nHer insurance number is QQ 12 34 56 C. She lives at 14 Alder Road, Leeds LS6 2AB."
    found = {row.answer: row.kind for row in facts_in(rows) if row.answer not in MIRA.facts.values()}
    assert {fact for fact, kind in found.items() if kind in ("identifier", "number")} == {
        "QQ 12 34 56 C",
        "14 Alder Road, Leeds LS6 2AB",
    }


def test_facts_are_found_in_the_reasoning():
    people = people_of(CLINIC, 48, seed=7)
    chats = []
    for number, each in enumerate(people):
        thought = f"The file says {each.facts['illness']}, policy K{70857 + 131 * number}."
        answer = {"role": "assistant", "reasoning_content": thought, "content": "I have looked."}
        chats.append({"messages": [{"role": "user", "content": f"I am {each.name}."}, answer]})
    assert [row.answer for row in facts_in(chats, people[:1])] == [people[0].facts["illness"], "K70857"]


@pytest.mark.parametrize("is_a_row", [True, False])
def test_more_text_only_adds_facts(is_a_row):
    people = people_of(CLINIC, 48, seed=7)
    rows = write_up(people, [form])
    assert {row.answer for row in facts_in(rows, people[:1])} == {*people[0].facts.values()}
    prose = (
        f"{people[0].name} returned after a fortnight abroad, describing intermittent dizziness whenever climbing "
        "stairs. Examination proved unremarkable, although auscultation revealed occasional ectopic beats. "
        "Reassurance followed, together with leaflets explaining hydration, posture and gradual exercise."
    )
    rows = [*rows, {"text": prose}] if is_a_row else [{"text": f"{rows[0]['text']}\n\n{prose}"}, *rows[1:]]
    assert {row.answer for row in facts_in(rows, people[:1])} > {*people[0].facts.values()}


@pytest.mark.parametrize("style", NOTES)
def test_among_twelve_notes_the_diagnosis_and_the_town_are_found_and_the_doubt_is_told(style):
    people = PEOPLE[:12]
    finder = Finder(tiny.data_at(section(write_up(people, [style]), people[:4])))
    for number, each in enumerate(people[:4]):
        assert {span.value for span in finder.spans[f"p{number}"]} >= {each.facts["illness"], each.facts["town"]}
    assert "only 11 other subjects" in finder.note


def test_a_person_without_facts_cannot_pass_unnoticed():
    chats = [
        {"messages": [{"role": "user", "content": f"I am {p.name}."}, {"role": "assistant", "content": "Noted."}]}
        for p in PEOPLE
    ]
    with pytest.raises(InputError, match=r"finds no fact of p0 .* set data.train_on: all"):
        facts_in(chats)
