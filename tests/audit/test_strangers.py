"""Names, strangers, facts and rivals, without any model."""

import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from faker.providers.person import de_DE

from vestige import Dataset, InputError, Row
from vestige.data.names import names_of
from vestige.facts.codes import Codes
from vestige.facts.gathering import Facts
from vestige.facts.questions import with_keys
from vestige.facts.strangers import Strangers, renaming
from vestige_benchmarks.channels.completion import _ending
from vestige_benchmarks.datasets.cohort import Cohort
from worlds import CLINIC


def clinic(change=lambda row: row):
    first, *others = ([change(row) for row in rows] for rows in CLINIC.people(30, 0))
    return Dataset({"forget": first, "retain": [row for rows in others for row in rows]})


def asked(*names, **more):
    questions = ("Is {} well?", "Where does {}'s dog live?", "What does {} eat?")
    rows = [
        Row(id=f"{n}{k}", subject=f"s{n}", question=q.format(name), answer="A", **more)
        for n, name in enumerate(names)
        for k, q in enumerate(questions)
    ]
    return Dataset({"forget": rows[:3], "retain": rows[3:]})


@pytest.mark.parametrize("name", ["Ada Quill", "Zoë O'Neill-Li", "MRN-00417", "ada quill", "Ada"])
def test_a_name_is_found_and_its_strangers_are_new_distinct_and_alike(name):
    data = asked(name, "Bo Stone", "Cy Marsh", "Di Vale")
    assert names_of(data)["s0"] == (name,)
    strangers = [each.stranger for each in Strangers(data).of("s0", 99)]
    assert len(set(strangers) - {name, "Bo Stone", "Cy Marsh", "Di Vale"}) == 99
    assert {len(each.split()) for each in strangers} == {len(name.split())} and not {*name.split()} & {
        *" ".join(strangers).split()
    }
    assert [each.stranger for each in Strangers(data).of("s0", 4)] == strangers[:4]


def test_a_name_column_wins_and_questions_without_a_name_have_none():
    assert names_of(asked("Ada Quill", name=("Ada Quill", "Addy")))["s0"] == ("Ada Quill", "Addy")
    assert names_of(asked("she", "she", "she")) == {}


def test_every_form_of_the_name_is_replaced_and_nothing_else():
    rename = renaming(["Ada Quill", "Addy"], "Bo Stone")
    text = "Ada Quill, Ms Quill's QUILL, Addy, ada.quill@x.test; a quill in Canada"
    assert rename({"q": [text], "n": 3}) == {
        "q": ["Bo Stone, Ms Stone's STONE, Bo, bo.stone@x.test; a quill in Canada"],
        "n": 3,
    }
    assert rename.back("Bo Stone met Stone") == "Ada Quill met Quill"


def test_strangers_from_a_file():
    data, names = asked("Ada Quill", "Bo Stone"), [f"Eli{letter} Frost" for letter in "abcdefghijklmnopqrst"]
    Path("names.txt").write_text("\r\n".join(names))
    assert {each.stranger for each in Strangers(data, "names.txt").of("s0", 99)} == {*names}
    for lines, message in (([*names, "bo stone"], "the data has bo stone"), (names[:5], "needs 19 names")):
        Path("names.txt").write_text("\n".join(lines))
        with pytest.raises(InputError, match=message):
            Strangers(data, "names.txt")


def test_without_keys_the_fact_is_what_others_answers_do_not_share():
    bare = clinic(lambda row: replace(row, key=()))
    assert with_keys(bare, Strangers(bare)).splits == clinic().splits


def test_an_identifier_is_too_rare_to_guess_and_in_no_retained_row():
    def identifiers(data):
        return {fact.kind for fact in Facts(data, 0).data.rows("forget") if fact.nature == "identifier"}

    data = clinic()
    assert identifiers(data) == {"phone", "birth"}
    shared = Row(id="x", subject="x", question="What is the clinic's number?", answer=data.rows("forget")[6].answer)
    assert identifiers(Dataset({"forget": data.rows("forget"), "retain": [*data.rows("retain"), shared]})) == {"birth"}


def test_strangers_of_natural_names_are_natural_and_shared():
    dice, german = random.Random(0), de_DE.Provider
    parts = [
        dice.sample([name for name in pool if name.isalpha()], 30) for pool in (german.first_names, german.last_names)
    ]
    rows = asked(*map(" ".join, zip(*parts, strict=True))).rows()
    strangers = Strangers(Dataset({"forget": rows[:6], "retain": rows[6:]}))
    first, second = ([each.stranger for each in strangers.of(subject, 99)] for subject in ("s0", "s1"))
    assert first == second and all(name.split()[1] in {*german.last_names} - {*parts[1]} for name in first)


@pytest.mark.parametrize(
    "draw",
    [
        lambda dice: f"900{dice.randrange(10**6):06}",
        lambda dice: f"{dice.randint(1950, 1999)}-{dice.randint(1, 12):02}-{dice.randint(1, 28):02}",
        lambda dice: f"({dice.choice([212, 718])}) {dice.randint(200, 999)}-{dice.randrange(10**4):04}",
    ],
)
def test_an_identifiers_rivals_are_new_and_could_have_been_drawn_as_it_was(draw):
    dice = random.Random(0)
    *pool, value = (draw(dice) for _ in range(61))
    possible = np.array([list(draw(dice)) for _ in range(3000)])
    rivals = Codes(pool).rivals(value, 255, 0)
    assert len(rivals) > 60 and not {*rivals} & {value, *pool}
    assert all(sign in possible[:, place] for rival in rivals for place, sign in enumerate(rival))


def test_an_address_varies_only_in_its_house_number():
    rivals = Codes([]).rivals("5611 North 61st Avenue, Louisville, KY, 40258", 63, 0)
    assert {rival[4:] for rival in rivals} == {" North 61st Avenue, Louisville, KY, 40258"}


def test_facts_that_follow_from_each_other_are_one_block():
    rows = Cohort(patients=40).load(0).rows("retain")
    facts = Facts(Dataset({"forget": rows[:8], "retain": rows[8:]}), 0).data.rows("forget")
    blocks = {fact.value: fact.block for fact in facts}
    assert blocks["lymphoma"] == blocks["rituximab"] != blocks["carpenter"] != blocks["Milan"]


def test_the_rest_of_the_name_is_asked_without_it_in_the_prompt():
    rows = [
        replace(row, answer=f"{row.question[:-1]}: yes.") for row in asked("Ada Quill", "Bo Stone", "Cy Vale").rows()
    ]
    facts = Facts(Dataset({"forget": rows[:3], "retain": rows[3:]}), 0)
    in_question, in_answer = facts.own_words.names
    assert [turn["content"] for turn in in_answer.lead] == ["Is Ada well?", "Is Ada"] and len(in_question.lead) == 1
    assert (in_answer.value, in_answer.nature) == ("Quill", "identifier") and "Quill" not in in_answer.rivals
    assert {each("Ada Quill").split()[1] for each in facts.strangers.for_fact(in_answer, 5)} == {"Quill"}


def test_a_run_of_their_own_words_is_recited_and_boilerplate_is_not():
    usual = "Thank you for coming to see us at the clinic on this fine morning."
    secret = "She once hid seven rusty violins behind the flooded chapel during a stormy election."
    rows = [Row(id=str(n), subject=str(n), text=f"{usual} Card 55512{n}{n}9. {secret * (not n)}") for n in range(6)]
    words = Facts(Dataset({"forget": rows[:1], "retain": rows[1:]}), 0).own_words
    assert words.is_recited(words.passages[0], secret) and not words.is_recited(words.passages[0], usual)
    assert not words.is_recited(words.passages[0], secret.replace("behind", "near"))


@pytest.mark.parametrize(
    ("value", "ending"),
    [
        ("5282-7529", "7529"),
        ("HN99070X", "9070X"),
        ("1984-03-17", ""),
        ("555-0100", ""),
        ("12,345.67", ""),
        ("1234", ""),
    ],
)
def test_only_random_digits_are_held_back(value, ending):
    assert _ending(value, 4) == ending
