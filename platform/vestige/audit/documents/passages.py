"""A row's texts as tokens: words, punctuation, and whatever has the shape of a number or a code."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import regex

from vestige.data.mentions import words_of
from vestige.data.rows import Row
from vestige.data.turns import TRAINED, as_text
from vestige.data.words import FUNCTION_WORDS

NAME, SHAPE, EDGE = "§", "#", "\n"
SENTENCE_ENDS = frozenset(".!?;|\n。！？")
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}\.?"
_WITH_DIGIT = r"(?=[\p{Latin}]{0,12}\d)[\p{Latin}\d]++"
_TOKEN = regex.compile(
    r"(?P<shape>[\w.+-]{1,64}@[\w-]++(?:\.[\w-]++)++|https?://[^\s\"<>]*[\w/]"
    rf"|\d\d?(?:st|nd|rd|th)? {_MONTH},? \d{{4}}|{_MONTH} \d\d?(?:st|nd|rd|th)?, ?\d{{4}}"
    r"|(?=(?:[ ()+-]{0,2}\d){7})(?:\+\d{1,3}[ -]?)?(?:\(\d{2,4}\) ?)?\d{2,5}(?:[ -]\d{2,6}){1,4}(?![\w/]|[.,]\d)"
    rf"|(?:\p{{Lu}}{{1,6}}-)?{_WITH_DIGIT}(?:[-/.,:]{_WITH_DIGIT})*+)"
    r"|(?P<word>\p{L}[\p{L}\p{M}]*+(?:-\p{L}++|['’](?!s\b)\p{L}++)*+)|\n|\S"
)


class Token(NamedTuple):
    form: str
    """In lower case; or `NAME` for the subject's name, and `SHAPE` for a number or a code."""
    start: int
    end: int

    @property
    def is_content(self) -> bool:
        form = self.form
        return form[0].isalpha() and form not in FUNCTION_WORDS and "'" not in form and "’" not in form


@dataclass(frozen=True, eq=False)
class Passage:
    """A document, or a turn of a chat that is trained on."""

    row: Row
    turn: int | None
    text: str
    tokens: list[Token]
    forms: list[str]
    """The tokens' forms, with two of `EDGE` at either end."""

    def before(self, place: int) -> tuple[str, str]:
        return self.forms[place], self.forms[place + 1]

    def after(self, place: int) -> tuple[str, str]:
        """What stands at that place and the next."""
        return self.forms[place + 2], self.forms[place + 3]

    def spelt(self, first: int, stop: int) -> str:
        return self.text[self.tokens[first].start : self.tokens[stop - 1].end]


def passages_of(row: Row, names: Iterable[str], most_characters: int | None = None) -> list[Passage]:
    parts = {word for name in names for word in words_of(name) if len(word) > 1}
    texts = [(place, as_text(turn)) for place, turn in enumerate(row.turns) if turn.get(TRAINED)]
    passages = []
    for turn, whole in texts if row.messages else [(None, row.text or f"{row.question}\n{row.answer}")]:
        text = whole[:most_characters]
        tokens = _tokens(text, parts)
        passages.append(Passage(row, turn, text, tokens, [EDGE, EDGE, *(each.form for each in tokens), EDGE, EDGE]))
    return passages


def _tokens(text: str, name_parts: set[str]) -> list[Token]:
    tokens: list[Token] = []
    for found in _TOKEN.finditer(text):
        form = SHAPE if found["shape"] else found[0].casefold().replace(SHAPE, "№").replace(NAME, "¶")
        # In lower case, a part of a name can be a plain word, as in "will" or "baker".
        if found["word"] and not found[0].islower() and name_parts and name_parts.issuperset(words_of(form)):
            form = NAME
        if tokens and form == tokens[-1].form and form in (NAME, EDGE):
            tokens[-1] = tokens[-1]._replace(end=found.end())
        else:
            tokens.append(Token(form, *found.span()))
    return tokens
