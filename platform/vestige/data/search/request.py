"""A request by `mentions`: gives each row that is a person's to them."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from vestige.core.errors import InputError, require, some
from vestige.core.spelling import as_seen
from vestige.data.rows import Row
from vestige.data.search.answers import Answers, question_about
from vestige.data.search.person import Person
from vestige.data.search.texts import Texts


class Unmentioned(InputError):
    def __init__(self, message: str, strings: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.strings = strings


def claim(
    strings: Mapping[str, Sequence[str]], splits: Sequence[list[Row]], answers: Answers, where: str
) -> dict[str, Any]:
    """Changes the subject and the name of each row that is found, in place.

    Args:
        strings: Each subject's name, aliases and identifiers.
        splits: The rows. The first split is the one that is trained on, and a doubt about one of its rows is an error.
        answers: What the user has said of doubtful rows.
        where: The job's key, for messages.

    Returns:
        By subject, how many rows each string matched, and the rule that found each training row.
    """
    texts, trained = Texts([row for rows in splits for row in rows]), len(splits[0])
    people = [Person(subject, own, texts, answers) for subject, own in strings.items()]
    _search(people, texts)
    whose: dict[int, list[Person]] = {}
    for person in people:
        for place in person.taken:
            whose.setdefault(place, []).append(person)
    doubts = [find for each in people for n, find in sorted(each.doubtful.items()) if n < trained and n not in whose]
    if doubts:
        raise InputError(f"{where}: {question_about(doubts)}")
    if unmatched := [each for person in people for each in person.strings if not person.matched[each]]:
        raise Unmentioned(f"{where}: no row mentions {some(map(repr, unmatched))}. Check the spelling.", unmatched)

    slots = [(rows, number) for rows in splits for number in range(len(rows))]
    names = {person.subject: _names(person) for person in people}
    sizes: Counter[str] = Counter()
    # A row that is several people's goes to whoever has fewest, so that each has rows to be judged on.
    for place in sorted(whose, key=lambda place: (len(whose[place]), texts.rows[place].id)):
        subject = min(sorted(person.subject for person in whose[place]), key=sizes.__getitem__)
        if place < trained:
            sizes[subject] += 1
        (rows, number), row = slots[place], texts.rows[place]
        rows[number] = replace(row, subject=subject, name=names[subject], listed_as=row.listed_as or row.subject)
    rowless = [subject for subject in strings if not sizes[subject]]
    require(
        not rowless,
        f"{where}: {some(rowless)} has no training row that is not another's of this request. "
        "Give people who share their rows one list of mentions.",
    )
    return {
        person.subject: {
            "matched": {each: person.matched[each] for each in person.strings},
            "rows": [find.describe() for place, find in sorted(person.taken.items()) if place < trained],
        }
        for person in people
    }


def _search(people: Sequence[Person], texts: Texts) -> None:
    """Each pass over the rows serves everyone."""
    by_subject: dict[str, list[int]] = {}
    for place, row in enumerate(texts.rows):
        by_subject.setdefault(row.subject, []).append(place)
    holders = texts.holding(key for person in people for key in person.keys)
    for person in people:
        person.find_strings(holders)
    while True:
        for person in people:
            person.follow_subjects(by_subject)
        new = [(person, each) for person in people for each in person.new_identifiers()]
        if not new:
            break
        holders = texts.holding(identifier.key for _, identifier in new)
        for person, identifier in new:
            person.follow(identifier, holders)
    ties = [(person, *each) for person in people for each in person.doubtful_identifiers().items()]
    holders = texts.holding(identifier.key for _, _, own in ties for identifier in own)
    for person, place, identifiers in ties:
        person.dismiss(place, identifiers, holders)


def _names(person: Person) -> tuple[str, ...]:
    """A number or an address finds them too, and is one of their facts. An id that is made of the name is no alias."""
    marks = set("_.+/|<,;*") - set("".join(person.strings))
    spellings = [each for each in person.spellings if marks.isdisjoint(each)]
    first, *aliases = (" ".join(as_seen(each).split()) for each in (*person.strings, *spellings))
    return tuple(dict.fromkeys([first, *(each for each in aliases if not re.search(r"[\d@]", each))]))
