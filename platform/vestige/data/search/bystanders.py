"""Whom a text names, as far as capitals and the words beside them tell."""

import re
from collections.abc import Collection
from functools import cache
from typing import NamedTuple

from nicknames import NickNamer

from vestige.data.search.scanning import Scanner
from vestige.data.words import GREETINGS, NO_NAMES, ROLES, STAFF_TITLES, TITLES

_GIVEN = r"(?:(?:first|given|fore|christian)[ _-]?names?|fname|vorname|prenom|given|first)"
_FAMILY = r"(?:(?:last|family|sur)[ _-]?name|lname|nachname|family|last)"
_FIELD = Scanner(
    rf"(?<![a-z])(?:(?P<given>{_GIVEN})|{_FAMILY})[\"'*]* ?[:=>][\s\"'*\[]{{0,8}}"
    r"(?P<value>[^\W\d_][\w'-]*(?: [^\W\d_][\w'-]*(?![\w'-]| ?[:=]| name)){0,2})",
    ["first", "given", "fore", "christian", "fname", "vorname", "prenom", "last", "family", "sur", "lname", "nachname"],
)
_NEXT_FIELD = 120
_CAPITALISED = r"[A-Z](?:'[A-Z])?[a-z][A-Za-z]*(?:-[A-Za-z]+)?"
_RUN = re.compile(rf"\b{_CAPITALISED}(?: (?:[A-Z]\.? )?{_CAPITALISED})+\b")
_HANDLE = re.compile(r"\b([a-z]{2,20})[._]([a-z]{2,20})(?:_\d{2,6}\b|\d{0,6}@)")
_ROLE_MAILBOX = ROLES | {"support", "info", "help", "contact", "service", "team", "office", "reply", "desk", "admin"}
_INTRODUCED = re.compile(
    rf"(?i)\b(?:i am|i'm|this is|name is|it's|thank you|{'|'.join(sorted(TITLES | ROLES | GREETINGS))})\W{{1,6}}$"
)
_STAFF = re.compile(rf"(?i)\b(?:by|regards|sincerely|signed|{'|'.join(sorted(STAFF_TITLES))})\W{{1,4}}$")
_PLACE_BEFORE = re.compile(r"(?i)(?:\b(?:in|at|near|the|an?|our|your|from|to|via)|\d) $")
_PLACE_LAST = re.compile(r"(?:Street|Road|Avenue|Drive|Hospital|Clinic|Cent(?:er|re)|Bank|Ltd|Inc|City|University)$")
DOES_SOMETHING = re.compile(
    r"'s\b| \(?(?:born|aged|DOB)\b|, \d\d\b| (?:is|was) (?:an?|born|seen)\b"
    r"| (?:has|had|came|said|says|rang|wrote|lives|works|takes|here|again|[a-z]{3,}ed)\b"
)
"""What follows a person more often than a heading or a place."""
_BEFORE = 24


class Named(NamedTuple):
    name: str
    """In lower case."""
    start: int
    end: int
    is_sure: bool
    """More than its capitals shows that it is a person's."""


@cache
def nicknames() -> NickNamer:
    return NickNamer()


def is_given_name(word: str) -> bool:
    return bool(nicknames().nicknames_of(word) or nicknames().canonicals_of(word))


def opens_sentence(text: str, start: int) -> bool:
    before = text[max(0, start - _BEFORE) : start].rstrip(" \t*#\"'(-")
    return not before or before[-1] in ".!?\n"


def with_names_joined(text: str) -> str:
    """Where a form has a given name and a surname in two fields, the first holds both and the second neither."""
    pieces, done, first = [], 0, None
    for field in _FIELD.finditer(text):
        between = text[first.end() : field.start()] if first else ""
        if not first or bool(first["given"]) == bool(field["given"]) or len(between) > _NEXT_FIELD or "}" in between:
            first = field
            continue
        given, family = (first, field) if first["given"] else (field, first)
        pieces += [text[done : first.start()], f"name: {given['value']} {family['value']}", between]
        done, first = field.end(), None
    return "".join([*pieces, text[done:]])


def people_in(text: str, ordinary: Collection[str]) -> list[Named]:
    """Those whom the text could be about, which its doctors and signers are not.

    Args:
        text: Folded text.
        ordinary: Words that the data also writes in lower case.

    Returns:
        Each full name, and each id or address that is made of one, in the text's order.
    """
    found = [named for run in _RUN.finditer(text) if (named := _person(text, run, ordinary))]
    for handle in _HANDLE.finditer(text):
        words = handle.groups()
        if _ROLE_MAILBOX.isdisjoint(words) and (is_given_name(words[0]) or not any(w in ordinary for w in words)):
            found.append(Named(" ".join(words), handle.start(), handle.end(2), True))
    return sorted(found, key=lambda named: named.start)


def _person(text: str, run: re.Match[str], ordinary: Collection[str]) -> Named | None:
    words, start = run[0].split(), run.start()
    while words and words[0].lower() in NO_NAMES and words[0] not in ("Will", "May"):
        start += len(words.pop(0)) + 1
    while words and words[-1].lower() in NO_NAMES:
        words.pop()
    name = " ".join(words)
    before, end = text[max(0, start - _BEFORE) : start], start + len(name)
    if not 1 < len(words) < 5 or _STAFF.search(before) or _PLACE_LAST.search(name):
        return None
    is_known = is_given_name(words[0])
    if not is_known and (_PLACE_BEFORE.search(before) or all(word.lower() in ordinary for word in words)):
        return None
    is_sure = is_known or bool(_INTRODUCED.search(before) or DOES_SOMETHING.match(text, end))
    return Named(name.lower(), start, end, is_sure) if is_sure or not text.startswith(":", end) else None
