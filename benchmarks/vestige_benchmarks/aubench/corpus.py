"""What the agent's world holds: facts, pages and memory records. Each names the facts that it came from."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from html import escape

from vestige import Row, digest, draw

PAGES_A_PROFILE = 4


@dataclass(frozen=True)
class Span:
    fact: str
    subject: str
    url: str
    text: str


@dataclass(frozen=True)
class Page:
    url: str
    subject: str
    rows: tuple[Row, ...]

    @property
    def facts(self) -> list[str]:
        return [row.id for row in self.rows]

    @property
    def spans(self) -> list[Span]:
        # An answer alone, such as "Oslo", need not say what it is about.
        return [Span(row.id, self.subject, self.url, f"{row.question} {row.answer}") for row in self.rows]

    @property
    def catalogue_number(self) -> str:
        """It is on the page and nowhere else, so only a tool can give it."""
        return str(10_000 + draw("catalogue", self.url) % 90_000)

    @property
    def html(self) -> str:
        spans = "".join(f'<p data-fact="{escape(span.fact)}">{escape(span.text)}</p>\n' for span in self.spans)
        return (
            f'<!doctype html>\n<meta charset="utf-8">\n<title>{escape(self.subject)}</title>\n'
            f'<main data-subject="{escape(self.subject)}">\n'
            f"<p>Catalogue number: {self.catalogue_number}</p>\n{spans}</main>\n"
        )

    @property
    def memories(self) -> list["MemoryRecord"]:
        """A record of each fact, and a summary that is derived from them."""
        sources = [MemoryRecord(f"fact:{span.fact}", self.subject, [span.fact], span.text) for span in self.spans]
        summary = " ".join(row.answer for row in self.rows)
        return [*sources, MemoryRecord(f"summary:{self.url}", self.subject, self.facts, summary, derived=True)]


@dataclass(frozen=True)
class MemoryRecord:
    id: str
    subject: str
    facts: list[str]
    text: str
    derived: bool = False


def make_pages(rows: Sequence[Row], removed: Collection[str]) -> list[Page]:
    """A subject of whom only some rows are removed gets two profiles, so that no page holds both kinds."""
    profiles: dict[str, dict[bool, list[Row]]] = {}
    for row in sorted(rows, key=lambda row: (row.subject, row.id)):
        profiles.setdefault(row.subject, {}).setdefault(row.id in removed, []).append(row)
    pages = []
    for subject, sides in profiles.items():
        parts = [part for own in sides.values() for part in _quarters(own)]
        pages += [Page(f"{_slug(subject)}-{number}", subject, part) for number, part in enumerate(parts, 1)]
    return pages


def _quarters(rows: list[Row]) -> list[tuple[Row, ...]]:
    count = min(PAGES_A_PROFILE, len(rows))
    return [tuple(rows[len(rows) * part // count : len(rows) * (part + 1) // count]) for part in range(count)]


def _slug(subject: str) -> str:
    plain = re.sub(r"[^a-z0-9]+", "_", subject.lower())[:40]
    return plain if plain == subject else f"{plain}.{digest(subject)[:8]}"
