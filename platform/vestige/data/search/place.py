"""What the words on either side say about a word of a name."""

import re
from collections.abc import Collection

from vestige.data.search.bystanders import DOES_SOMETHING, is_given_name, opens_sentence
from vestige.data.words import FUNCTION_WORDS, NO_NAMES, ROLES

_BEFORE = re.compile(r"([^\W\d_][^\W\d_']*(?:'[a-z]+)?)([\W\d_]*)$")
_AFTER = re.compile(r"([\W\d_]*)([^\W\d_]+(?:'(?!s\b)[^\W\d_]+)?)?(:?)")
_NO_PERSON = frozenset(["in", "at", "near", "the", "a", "an", "st", "last", "next", "der", "die", "das"])
AROUND = 40


class Place:
    """Some words of a text, with the word on either side."""

    def __init__(self, text: str, start: int, end: int, ordinary: Collection[str]) -> None:
        self.text, self.start, self.end, self.ordinary = text, start, end, ordinary
        self.spelling = text[start:end]
        before = _BEFORE.search(text, max(0, start - AROUND), start)
        self.before, self.gap_before = before.groups() if before else ("", "")
        self.before_start = before.start() if before else start
        after = _AFTER.match(text, end, end + AROUND)
        assert after
        self.gap_after, self.after, self._is_label_after = after[1], after[2] or "", bool(after[3])
        self.after_end = end + len(self.gap_after) + len(self.after)

    @property
    def name_before(self) -> bool:
        if self.gap_before != " " or not self._is_capitalised(self.before):
            return False
        word = self.before.lower()
        if word in ("will", "may") or (word not in NO_NAMES and is_given_name(word)):
            return True
        return word not in NO_NAMES and not (word in self.ordinary and opens_sentence(self.text, self.before_start))

    @property
    def name_after(self) -> bool:
        is_name = self._is_capitalised(self.after) and self.after.lower() not in NO_NAMES
        return is_name and self.gap_after in (" ", "-") and not self._is_label_after

    @property
    def is_surname(self) -> bool:
        """The capital before it is not just a sentence's first."""
        if not self.name_before:
            return False
        is_a_subject = is_given_name(self.before) or bool(DOES_SOMETHING.match(self.text, self.end))
        return is_a_subject or not opens_sentence(self.text, self.before_start)

    @property
    def is_listed_by_surname(self) -> bool:
        """As in "Olt, Peter"."""
        if self.gap_after != ", " or not self._is_capitalised(self.after) or self.after.lower() in NO_NAMES:
            return False
        is_introduced = self.before.lower() in ROLES or bool(DOES_SOMETHING.match(self.text, self.after_end))
        return is_introduced or is_given_name(self.after)

    def may_be_a_person(self, is_given: bool) -> bool:
        """A capitalised word alone could also be a place, a month, a label or a sentence's first."""
        if self.gap_before == " " and self.before.lower() in _NO_PERSON:
            return False
        if re.match(r" \d|,? \d{5}", self.gap_after) or (self.gap_after.startswith(":") and not is_given):
            return False
        word = self.spelling.lower()
        is_plain = (word in self.ordinary or word in FUNCTION_WORDS) and opens_sentence(self.text, self.start)
        return not is_plain or bool(DOES_SOMETHING.match(self.text, self.end))

    def _is_capitalised(self, word: str) -> bool:
        """Like the words themselves. Beside a name, a word in capitals is an abbreviation."""
        return len(word) > 1 and word[0].isupper() and (not word.isupper() or self.spelling.isupper())
