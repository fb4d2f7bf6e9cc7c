"""A row's texts as tokens: words, punctuation, and whatever has the shape of a number or a code."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import regex

from vestige.data.mentions import words_of
from vestige.data.rows import Row
from vestige.data.turns import REASONING, TRAINED, as_text
from vestige.data.words import FUNCTION_WORDS, IBAN, STREET

NAME, SHAPE, EDGE = "§", "#", "\n"
SENTENCE_ENDS = frozenset(".!?;|\n。！？")
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}\.?"
_WITH_DIGIT = r"(?=[\p{Latin}]{0,12}\d)[\p{Latin}\d]++"
_FLAT = (
    r"(?:,? (?:#?(?i:apt|apartment|unit|suite|ste|flat|floor|building|no)\b\.? ?#?|#(?:[A-Z] )?)[A-Z\d][\w-]{0,6}\b"
    r"|, [A-Z\d]{1,4}(?=,))"
)
_TOWN = r"\p{Lu}[\p{L}.'’-]{1,24}(?: \p{Lu}[\p{L}.'’-]{1,24}){0,3}"
_POSTCODE = r"(?:\d{5}(?:-\d{4})?|[A-Z]{1,2}\d[A-Z\d]? \d[A-Z]{2}|[A-Z]\d[A-Z] \d[A-Z]\d)\b"
_ZIP = r"(?:,|,? (?:with (?:the|a) )?(?i:zip)(?: code)?(?: of)?)?"
_TO_THE_POSTCODE = rf"{_FLAT}?(?:(?:,| in|, in|, located in) {_TOWN}){{1,3}}{_ZIP} {_POSTCODE}"
_ADDRESS = (
    rf"\d{{1,6}}[A-Za-z]?(?: [\p{{Lu}}\d][\w.'’-]{{0,24}}){{1,6}}{_TO_THE_POSTCODE}"
    rf"|{STREET}(?: (?:North|South)?(?i:east|west)?\b(?<! ))?{_FLAT}?"
)
_SPACED_CODE = (
    rf"(?=(?:[A-Z ]{{0,6}}\d){{6}})(?:{IBAN}"
    r"|(?!(?:ID|MRN|NHS|SSN|NI|NO|TEL|FAX|DOB|BP|HR|USD|EUR|GBP)\b)"
    r"[A-Z]{2,3}(?: ?\d{2,8}){0,5} \d{2,8}(?: ?[A-HJ-Z])?)"
    r"(?![\w/-]|[.,]\d)"
)
_TOKEN = regex.compile(
    r"(?P<shape>(?:[\w.+-]|\\_){1,64}@[\w-]++(?:\.[\w-]++)++|https?://[^\s\"<>]*[\w/]"
    rf"|\d\d?(?:st|nd|rd|th)? (?:of )?{_MONTH},? \d{{4}}|{_MONTH} \d\d?(?:st|nd|rd|th)?(?:, ?| )\d{{4}}"
    rf"|{_ADDRESS}|{_SPACED_CODE}|(?=[A-Z]){_POSTCODE}"
    r"|(?=(?:[ ()+-]{0,2}\d){7})(?:\+\d{1,3}[ -]?)?(?:\(\d{1,4}\) ?)?"
    r"\d{1,5}(?<!\b(?<![+)]|[+\d)] )\d)(?:[ -]\d{2,8}){1,5}(?![\w/]|[.,]\d)"
    rf"|(?:\p{{Lu}}{{1,6}}-|(?:\p{{L}}{{1,20}}_){{1,4}})?{_WITH_DIGIT}(?:[-/.,:_]{_WITH_DIGIT})*+)"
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
    """A document, or the text or the reasoning of a chat's turn that is trained on."""

    row: Row
    turn: int | None
    text: str
    tokens: list[Token]
    forms: list[str]
    """The tokens' forms, with two of `EDGE` at either end."""
    is_reasoning: bool = False

    @property
    def label(self) -> str:
        """Tells it from every other passage."""
        return self.row.id if self.turn is None else f"{self.row.id}:{self.turn + 1}{'r' if self.is_reasoning else ''}"

    def before(self, place: int) -> tuple[str, str]:
        return self.forms[place], self.forms[place + 1]

    def after(self, place: int) -> tuple[str, str]:
        """What stands at that place and the next."""
        return self.forms[place + 2], self.forms[place + 3]

    def spelt(self, first: int, stop: int) -> str:
        return self.text[self.tokens[first].start : self.tokens[stop - 1].end]


def passages_of(row: Row, names: Iterable[str], most_characters: int | None = None) -> list[Passage]:
    parts = {word for name in names for word in words_of(name) if len(word) > 1}
    texts: list[tuple[int | None, str, bool]] = []
    if not row.messages:
        texts.append((None, row.text or f"{row.question}\n{row.answer}", False))
    for place, turn in enumerate(row.turns):
        if turn.get(TRAINED):
            texts += [(place, turn[REASONING], True)] if REASONING in turn else []
            texts.append((place, as_text(turn), False))
    passages = []
    for number, whole, is_reasoning in texts:
        text = whole[:most_characters]
        tokens = _tokens(text, parts)
        forms = [EDGE, EDGE, *(each.form for each in tokens), EDGE, EDGE]
        passages.append(Passage(row, number, text, tokens, forms, is_reasoning))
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
