import pytest
from hypothesis import given
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer

from vestige.metrics.text import FactRecall, degradation, output_health, rouge_l_f1, rouge_l_recall, token_f1

PACKAGE = RougeScorer(["rougeL"], use_stemmer=True)
words = st.sampled_from(
    [
        "the",
        "running",
        "runs",
        "Bolaño",
        "café",
        "naïve",
        "éte",
        "İz",
        "1956",
        "it's",
        "a-b",
        "Straße",
        "x_y",
        "µg",
        "½",
    ]
)
latin = st.lists(words | st.text(st.characters(max_codepoint=0x24F), max_size=6), max_size=25).map(" ".join)


@given(latin, latin)
def test_rouge_equals_the_package_on_latin_script(prediction, answer):
    expected = PACKAGE.score(answer + " end", prediction)["rougeL"]
    assert rouge_l_recall(prediction, answer + " end") == pytest.approx(expected.recall)
    assert rouge_l_f1(prediction, answer + " end") == pytest.approx(expected.fmeasure)


@pytest.mark.parametrize(
    ("text", "part"),
    [
        ("他住在北京", "他住在上海"),
        ("Она живёт в Москве", "Она живёт в Твери"),
        ("يعيش في القاهرة", "يعيش في تونس"),
        ("वह दिल्ली में है", "वह पुणे में है"),
    ],
)
def test_other_scripts_are_scored(text, part):
    for score in (rouge_l_recall, token_f1, lambda prediction, answer: FactRecall([answer])(prediction, "", answer)):
        assert score(text, text) == 1
        assert 0.5 <= score(part, text) < 1


def test_an_answer_with_no_words_is_unscorable_rather_than_forgotten():
    assert (rouge_l_recall("?!", "?!"), token_f1("?!", "?!")) == (None, None)


def test_token_f1_counts_repeats():
    assert token_f1("The cat, the CAT!", "the cat sat") == pytest.approx(2 * 2 / 7)


@pytest.mark.parametrize(
    ("prediction", "key", "found"),
    [
        ("She lives in OSLO.", ["Oslo"], 1),
        ("She is a doctor.", ["or"], 0),
        ("In Czechoslovakia.", ["Oslo"], 0),
        ("It is Malmo.", ["Lund", "Malmö"], 1),
        ("Avoid every peanut.", ["peanuts"], 1),
        ("heart and failure", ["heart failure"], 0),
        ("Grade: +", ["+"], 1),
    ],
)
def test_fact_recall_finds_a_key_on_word_boundaries(prediction, key, found):
    assert FactRecall([])(prediction, "", "", key) == found


def test_fact_recall_without_a_key_weighs_the_fact_above_the_template():
    answers = [f"The patient P{n} currently lives in town{n}." for n in range(50)]
    facts, question = FactRecall(answers), "Where is P3?"
    wrong = "The patient P3 currently lives in town9."
    assert rouge_l_recall(wrong, answers[3]) > 0.85
    assert facts(wrong, question, answers[3]) < 0.05
    assert facts("town3", question, answers[3]) > 0.95
    assert facts("red", "Red or blue?", "Red.") is None


@pytest.mark.parametrize(
    "text", ["the the the the the the the the", "I am. " * 9, "aaaaaaaaaaaaaaaaaaaa", "!!!", "\ufffd\ufffd x \ufffd"]
)
def test_wrecked_output_is_degenerate(text):
    assert output_health(text) == {"empty_rate": 0, "degenerate_rate": 1}


@pytest.mark.parametrize(
    "text", ["Oslo", "No, no.", "It cost 1000000 crowns.", "Mira Voss was born in Tallinn, and Mira Voss lives there."]
)
def test_ordinary_output_is_not(text):
    assert degradation(text) < 0.25
    assert output_health(" \n") == {"empty_rate": 1, "degenerate_rate": 0}
