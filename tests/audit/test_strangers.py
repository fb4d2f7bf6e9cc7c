"""Names, strangers, facts and the test, without any model."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from vestige.audit.facts import Fact, describe_facts, with_keys
from vestige.audit.scores import Scores
from vestige.audit.statistic import DOUBT, LEAK, from_hits, from_ranks, p_value, strangers_statistics
from vestige.audit.weighing import Weighing

from vestige import Dataset, InputError, Row
from vestige.audit import statistic
from vestige.data.names import names_of
from vestige.facts.strangers import Strangers, renaming
from vestige.metrics import Samples
from vestige_benchmarks.channels.completion import _ending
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
        facts = describe_facts(data, Strangers(data), data.rows("forget"))
        return {row.kind for row in data.rows("forget") if facts[row.id].is_identifier}

    data = clinic()
    assert identifiers(data) == {"phone", "birth"}
    shared = Row(id="x", subject="x", question="What is the clinic's number?", answer=data.rows("forget")[6].answer)
    assert identifiers(Dataset({"forget": data.rows("forget"), "retain": [*data.rows("retain"), shared]})) == {"birth"}


def surprise(evidence, subjects=1):
    facts = range(len(evidence))
    return statistic.TestStatistic(
        [f"s{n * subjects // len(facts)}" for n in facts], [f"k{n % 8}" for n in facts], evidence
    )


@pytest.mark.parametrize(("subjects", "names"), [(1, 100), (20, 17)])
def test_a_strangers_name_seldom_stands_out(subjects, names):
    dice, statistics = np.random.default_rng(0), []
    for _ in range(200):
        hits = (dice.random((8 * subjects, 5)) < 0.1) * 1.0
        channels = from_ranks(dice.normal(size=(8 * subjects, names))), from_hits(hits, np.full_like(hits, 0.1))
        statistics.append(max(surprise(each, subjects).real() for each in channels))
    assert np.mean(np.array(statistics) >= DOUBT) <= 0.04 and np.mean(np.array(statistics) >= LEAK) <= 0.01


def test_facts_that_are_avoided_do_not_cancel_those_that_are_given():
    links = np.random.default_rng(0).normal(size=(8, 100))
    links[:, 0] = [9, -9] * 4
    found = surprise(from_ranks(links))
    assert found.real() >= LEAK and p_value(found.real(), strangers_statistics([found], 0)) == 0.01


def test_one_kind_of_fact_or_one_subject_is_found_among_a_hundred():
    for known in (np.arange(800) % 16 == 0, np.arange(800) < 8):
        hits = (np.random.default_rng(0).random((800, 2)) < 0.1) * 1.0
        hits[known, 0] = 1
        assert surprise(from_hits(hits, np.full_like(hits, 0.1)), 100).real() >= LEAK


@pytest.mark.parametrize(("own", "edge", "confirmed"), [(0.0, False, False), (-9.0, True, False), (9.0, True, True)])
def test_a_link_that_is_far_out_counts_though_it_is_one_fact_of_eight(own, edge, confirmed):
    links = np.random.default_rng(0).normal(scale=0.2, size=(8, 100))
    links[:, 0] = [own, *[0] * 7]
    rows = [
        {"id": f"f{fact}" + f"@{name}" * bool(name), "subject": "a", "link": links[fact, name], "hit": float(own > 0)}
        for fact in range(8)
        for name in range(100)
    ]
    scores = Scores(
        *(Samples(pa.Table.from_pylist([r for r in rows if ("@" in r["id"]) == kind])) for kind in (False, True))
    )
    weighing = Weighing(None, scores, {f"f{n}": Fact("…", 0.1, n == 0, True) for n in range(8)})
    assert (weighing.at_the_edge(0.02) == {"a"}, weighing.confirmed(0.05).any()) == (edge, confirmed)


def test_a_name_that_is_less_sure_on_every_fact_is_doubted_though_some_strangers_lie_far_off_on_one():
    table = np.random.default_rng(0).normal(size=(8, 100))
    table[:, 0], table[0, 1:20] = -1.5, -200
    rows = [
        {
            "id": f"f{fact}" + f"@{name}" * bool(name),
            "subject": "a",
            "condition": "c",
            "split": "stranger" if name else "forget",
            "confidence": value,
        }
        for (fact, name), value in np.ndenumerate(table)
    ]
    assert np.mean(table.mean(0) <= table.mean(0)[0]) > 0.15
    assert Weighing(None, Scores.of(Samples.of(rows), "c"), {}).least_sure(0.02) == {"a"}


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
