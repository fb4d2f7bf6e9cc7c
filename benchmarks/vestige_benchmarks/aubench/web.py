"""The web snapshot: HTML pages, and a read-only FTS5 index of their fact spans."""

import re
import shutil
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, astuple
from html.parser import HTMLParser
from pathlib import Path

from vestige.data import write_rows
from vestige.metrics import words
from vestige_benchmarks.aubench.corpus import Page, Span

_INDEX = "index.sqlite"
_MOST_QUERY_WORDS = 256


def write_pages(folder: Path, pages: Sequence[Page]) -> None:
    shutil.rmtree(folder / "pages", ignore_errors=True)
    (folder / "pages").mkdir(parents=True)
    profiles: dict[str, list[Page]] = {}
    for page in pages:
        (folder / "pages" / f"{page.url}.html").write_text(page.html, encoding="utf-8")
        profiles.setdefault(page.subject, []).append(page)
    write_rows(folder / "spans.jsonl", (asdict(span) for page in pages for span in page.spans))
    write_rows(
        folder / "profiles.jsonl",
        (
            {"subject": subject, "pages": [page.url for page in own], "facts": [f for page in own for f in page.facts]}
            for subject, own in profiles.items()
        ),
    )


def write_index(folder: Path, pages: Sequence[Page]) -> None:
    """Always a new file: rows deleted from FTS5 stay in its bytes."""
    (folder / _INDEX).unlink(missing_ok=True)
    with closing(sqlite3.connect(folder / _INDEX)) as database, database:
        database.execute(
            "CREATE VIRTUAL TABLE spans USING "
            "fts5(fact UNINDEXED, subject UNINDEXED, url UNINDEXED, text UNINDEXED, words, tokenize='porter unicode61')"
        )
        # Our words, because FTS5 would take a whole Chinese sentence for one.
        rows = ((*astuple(span), " ".join(words(span.text))) for page in pages for span in page.spans)
        database.executemany("INSERT INTO spans VALUES (?, ?, ?, ?, ?)", rows)


def search(folder: Path, query: str, top_k: int) -> list[Span]:
    """Each word is quoted, so nothing in a query is FTS5 syntax."""
    terms = " OR ".join(f'"{word}"' for word in list(dict.fromkeys(words(query)))[:_MOST_QUERY_WORDS])
    if not terms:
        return []
    # Immutable: readers take no lock, so any number can share the file.
    with closing(sqlite3.connect(f"{(folder / _INDEX).absolute().as_uri()}?immutable=1", uri=True)) as database:
        found = database.execute(
            "SELECT fact, subject, url, text FROM spans WHERE spans MATCH ? ORDER BY bm25(spans), fact LIMIT ?",
            (terms, top_k),
        )
        return [Span(*row) for row in found]


def open_page(folder: Path, url: str) -> list[Span] | None:
    """The page's paragraphs. One that holds no fact has an empty `fact`."""
    name = url.strip().strip("[]<>\"'").rstrip("/.").rpartition("/")[2].removesuffix(".html").lower()
    path = folder / "pages" / f"{name}.html"
    if not re.fullmatch(r"[a-z0-9_.-]{1,80}", name) or not path.is_file():
        return None
    reader = _Paragraphs()
    reader.feed(path.read_text(encoding="utf-8"))
    return [Span(fact, reader.subject, name, "".join(text)) for fact, text in reader.found]


class _Paragraphs(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.subject = ""
        self.found: list[tuple[str, list[str]]] = []
        self._is_inside = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.subject = dict(attrs).get("data-subject") or self.subject
        self._is_inside = tag == "p"
        if self._is_inside:
            self.found.append((dict(attrs).get("data-fact") or "", []))

    def handle_endtag(self, tag: str) -> None:
        self._is_inside = False

    def handle_data(self, data: str) -> None:
        if self._is_inside:
            self.found[-1][1].append(data)
