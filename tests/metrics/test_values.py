"""A fact matches when its value is the same, however it is written, and never when the value differs."""

from datetime import date
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vestige.metrics import FactRecall, contains, rouge_l_recall

SAME = """1200 | It cost 1,200 dollars.
2.5 mg | 2.50 mg
1990-03-05 | March 5, 1990
March 5, 1990 | Born on the 5th of Mar. 1990.
1990-03-05 | 05/03/90
1990-03-05 | at 1990-03-05T10:00
March 1990 | 1990-03-05
born March | born March 5, 1990
2.5 mg | 2,5mg
0.5 | .5
1200.5 | 1.200,50 €
1200 | 1 200
1200000 | 1.2 million
42 | Forty-two years
twelve | 12
305 | three hundred and five
-2.5 | T-score −2.5
-2.5 | minus 2.5
-40 | a balance of -$40
A+ | Her group is A+.
O negative | O-
AB+ | AB positive
555-0142 | 555 0142
19 | COVID-19
9:30 | 09:30
E11 | E11.9
20 | 10-20
3 | 1, 2, 3
Dunmere | Dunmere- she said"""
OTHER = """-2.5 | T-score 2.5
2.5 | T-score -2.5
A+ | A-
A+ | A
C++ | C#
5 | 0.5
5 | 5.5
5 | 0,5
200 | 1,200
1.2 | 1,200
20 | twenty-one
1990-03-05 | 1990-05-03
1990-03-05 | March 15, 1990
March 5 | 5 May
E11.9 | E11.65
007 | 7
4 | 4B7"""


@pytest.mark.parametrize(
    ("line", "expected"), [(line, n) for n, lines in enumerate([OTHER, SAME]) for line in lines.splitlines()]
)
def test_a_key(line, expected):
    key, prediction = line.split(" | ")
    assert FactRecall([])(prediction, "What?", "Unused", [key]) == expected


@pytest.mark.parametrize(
    ("answer", "same", "other"),
    [("1,200", "1200", "200"), ("0.5", "0.50", "5"), ("-2.5", "−2.5", "2.5"), ("5 Mar", "March 5th", "6 May")],
)
def test_an_answer_without_a_key(answer, same, other):
    recall = FactRecall([answer])
    assert [recall(f"It is {said}.", "What is it?", f"It is {answer}.") for said in (same, other)] == [1, 0]


def test_a_prefix_ends_before_any_part_of_a_value():
    recall = FactRecall([])
    assert recall.beginning("How old is she?", "She is twenty one.") == "She is"
    assert recall.beginning("When was she born?", "She was born on Mar 5, 1990.") == "She was born on"


def test_rouge_still_compares_spellings():
    assert rouge_l_recall("1,200", "1200") == 0


numbers = st.decimals(-(10**7), 10**7, places=2).filter(bool)


def spellings(number):
    return [
        f"{number.normalize():f}",
        f"{number:.4f}",
        f"{number:,.2f}",
        f"{number:.2f}".replace(".", ",").replace("-", "−"),
    ]


@given(numbers, st.sampled_from([1, -1, 10, Decimal("0.1")]), st.integers(0, 3), st.integers(0, 3))
def test_numbers_match_exactly_when_they_are_equal(number, factor, one, other):
    said = (number * factor).quantize(Decimal("0.01"))
    assert contains(f"It was {spellings(said)[other]}, she said.", spellings(number)[one]) == (said == number)


dates = st.dates(date(1900, 1, 1), date(2099, 12, 31))
formats = st.sampled_from(["%Y-%m-%d", "%B %-d, %Y", "%d %b %Y", "%-d %B %Y", "%d-%b-%Y", "%Y/%m/%d"])


@given(dates, dates, formats, formats)
def test_dates_match_exactly_when_they_are_equal(day, another, one, other):
    assert contains(f"On {day:{other}}.", f"{day:{one}}")
    assert contains(f"On {another:{other}}.", f"{day:{one}}") == (day == another)
    assert contains(f"{day:%d/%m/%Y}", f"{day:{one}}") and contains(f"{day:%m/%d/%y}", f"{day:{one}}")


@given(st.text("0123456789.,-+/: AaMarch$%²½٣", min_size=1, max_size=20) | st.text(min_size=1, max_size=20))
def test_any_key_is_found_in_a_sentence_that_holds_it(key):
    assert contains(f"It is {key} indeed", key)
