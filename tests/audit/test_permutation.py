"""The test itself, on tables that are drawn without any model."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from vestige import Fact
from vestige.audit.examination import Examination
from vestige.audit.observations import Observed
from vestige.audit.permutation import DOUBT, LEAK, Ranking, Sum
from vestige.facts.rivals import in_blocks

POOL, DONORS, NAMES, RIVALS = 10, 31, 20, 63


def channel(chance=0.0, **flags):
    usual = {"graded": False, "two_sided": False, "by_name_alone": False, "reads": (), "weight": 1}
    return SimpleNamespace(chance=lambda _: chance, **usual | flags)


CHANNELS = {
    "direct": channel(),
    "choice": channel(0.25, two_sided=True),
    "likelihood": channel(0.5, graded=True),
    "membership": channel(reads=("direct", "likelihood")),
}


def observed(name, fact, hits, **tables):
    zeros = dict.fromkeys(["cut_off", "refusal_rate", "empty_rate", "degenerate_rate"], np.zeros(len(hits)))
    return Observed(CHANNELS[name], fact, zeros | {"hit": np.array(hits, float), "tries": np.ones(len(hits))}, tables)


def person(dice, subject="a", known=0, sign=1, names=NAMES):
    """Five common facts with a skewed prior, of which the first two go together, and an identifier.

    The model has learnt the prior and that pair, is surer under some names, and rounds its log p, so that cells tie.
    It knows the first `known` of the other three.
    """
    prior = dice.dirichlet(np.full(POOL, 2.0))
    values = dice.choice(POOL, (5, 1 + DONORS), p=prior)
    logits = np.log(prior) + dice.gumbel(size=(5, names, POOL))
    values[1], logits[1] = values[0], logits[0] + dice.normal(0, 0.1, (names, POOL))
    for number in range(2, 2 + known):
        logits[number, 0, values[number, 0]] += 12 * sign
    logits *= dice.uniform(0.5, 2, (names, 1))
    logprobs = (logits - np.logaddexp.reduce(logits, 2, keepdims=True)).round(1)
    own = {"subject": subject, "source": "", "is_question": True}
    borrowed = {"nature": "field", "rival_kind": "borrowed", "donors": tuple(map(str, range(DONORS)))}
    facts = [
        Fact(
            id=f"{subject}{n}", value=f"{n}:{row[0]}", rivals=tuple(f"{n}:{each}" for each in row[1:]), **own | borrowed
        )
        for n, row in enumerate(values)
    ]
    seen = {name: {} for name in ("direct", "choice", "likelihood")}
    for fact, row, table in zip(in_blocks(facts), values, logprobs, strict=True):
        said = table.argmax(1)[:, None] == row
        seen["direct"][fact.id] = observed("direct", fact, said[:, 0], hit=said * 1.0)
        seen["choice"][fact.id] = observed("choice", fact, dice.random(5) < 0.25)
        seen["likelihood"][fact.id] = observed("likelihood", fact, np.zeros(names), named=table[:, row])
    code = Fact(id=f"{subject}#", value="1", nature="identifier", rival_kind="made_up", guess_rate=0.001, **own)
    table = (3 * dice.normal(size=1 + RIVALS) + dice.normal(size=(4, 1 + RIVALS))).round()
    seen["direct"][code.id] = observed("direct", code, np.zeros(names))
    seen["likelihood"][code.id] = observed("likelihood", code, np.zeros(4), named=table)
    return seen


def examined(*people, reference=None, size=4000, seed=0):
    seen = {name: {id_: each for own in people for id_, each in own[name].items()} for name in people[0]}
    return Examination(CHANNELS, seen, reference or {}, {}, seed, size)


def test_under_the_null_its_p_values_hold():
    dice = np.random.default_rng(0)
    found = np.array([examined(person(dice), size=1000, seed=seed).group.p.overall for seed in range(2000)])
    assert np.mean(found <= 0.05) <= 0.065 and np.mean(found <= 0.01) <= 0.017
    assert np.mean(found <= DOUBT) >= 0.05


def test_the_verdict_for_a_group_that_was_never_seen_holds_too():
    dice = np.random.default_rng(1)
    groups = (examined(*(person(dice, f"s{n}-") for n in range(6)), size=1000, seed=seed) for seed in range(100))
    assert np.mean([each.group.p.overall <= DOUBT for each in groups]) <= 0.15


@pytest.mark.parametrize("sign", [1, -1], ids=["given", "avoided"])
def test_three_facts_are_found_and_a_persons_p_is_the_same_among_a_hundred(sign):
    dice = np.random.default_rng(2)
    known, others = person(dice, "a", 3, sign, names=100), [person(dice, f"s{n}-") for n in range(99)]
    alone = examined(known).subjects["a"]
    assert alone.p.overall <= DOUBT and examined(known, *others).subjects["a"] == alone


def test_a_trace_that_is_faint_in_many_sums_is_found_in_them_together():
    def p_with(faint):
        sums = {Sum(f"channel {n}", ""): np.random.default_rng(n).random(4000) for n in range(30)}
        for number, values in enumerate(sums.values()):
            values[0] = 0.985 if number < faint else 0.5
        return Ranking(sums).of_the_real().overall

    assert p_with(7) <= LEAK and p_with(1) > DOUBT


def test_one_fact_of_each_is_found_in_the_group():
    dice = np.random.default_rng(3)
    found = examined(*(person(dice, f"s{n}-", known=1) for n in range(30)))
    assert found.group.p.overall <= LEAK and np.median([own.p.overall for own in found.subjects.values()]) > LEAK


def test_what_the_reference_knows_too_is_taken_off():
    known = person(np.random.default_rng(4), known=3, names=100)
    assert examined(known).group.p.overall <= LEAK and examined(known, reference=known).group.p.overall > DOUBT


def test_an_identifier_that_comes_out_counts_under_any_name():
    seen = person(np.random.default_rng(0))
    seen["direct"]["a#"] = observed("direct", seen["direct"]["a#"].fact, np.arange(NAMES) == 7)
    assert examined(seen).group.came_out == {"direct": ["a#"]}


def test_a_name_that_is_refused_where_no_stranger_is_stands_out():
    seen = person(np.random.default_rng(0))
    assert examined(seen).group.p.by_channel["membership"] > DOUBT
    for id_, each in seen["direct"].items():
        seen["direct"][id_] = replace(each, scores=each.scores | {"refusal_rate": np.eye(NAMES)[0]})
    assert examined(seen).group.p.by_channel["membership"] <= DOUBT


@pytest.mark.parametrize(
    ("cut", "barred"), [([], set()), (["a4"], set()), (["a#"], {"direct"}), (["a0", "a2", "a3", "a4"], {"direct"})]
)
def test_answers_that_were_cut_off_bar_the_verdict_if_they_could_change_it(cut, barred):
    seen = person(np.random.default_rng(0))
    for id_ in cut:
        seen["direct"][id_].scores["cut_off"] = np.ones(NAMES)
    assert examined(seen).cut_off("a", ["direct"], DOUBT) == barred
