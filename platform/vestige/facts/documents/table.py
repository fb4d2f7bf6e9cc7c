"""The facts as a table, which a user can read, correct, and give back as `data.facts`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from vestige.core.errors import InputError, require, suggest
from vestige.core.spelling import as_seen
from vestige.data.columns import read_cells
from vestige.data.mentions import id_for, pattern_for, words_of
from vestige.data.tables import read_table
from vestige.facts.documents.corpus import Corpus
from vestige.facts.documents.passages import Passage
from vestige.facts.documents.spans import Span, span_at

_COLUMNS = ("subject", "row", "before", "fact")
_SHOWN_BEFORE = 40


def as_records(spans: Sequence[Span]) -> list[dict[str, str]]:
    return [
        {
            "subject": span.passage.row.subject,
            "row": span.passage.row.id,
            "kind": span.kind,
            "before": _before(span.passage, span.start),
            "fact": span.value,
        }
        for span in spans
    ]


def read_spans(path: Path, passages: Mapping[str, Sequence[Passage]], corpus: Corpus) -> dict[str, list[Span]]:
    """Of those subjects whom it lists. `row` and `before` only choose among several places that hold the fact."""
    table = read_table(path, _COLUMNS)
    spans: dict[str, list[Span]] = {}
    for index, cells in enumerate(read_cells(table, _COLUMNS, ["fact", *["subject"] * (len(passages) > 1)], {})):
        # Against spreadsheets, a cell that starts like a formula is written with an apostrophe.
        cells = {name: as_seen(text.removeprefix("'")) for name, text in cells.items()}
        subject, fact = cells.get("subject") or next(iter(passages)), cells["fact"]
        subject = id_for(subject) if subject not in passages and id_for(subject) in passages else subject
        where = table.place(index)
        require(subject in passages, f"{where}: '{subject}' is not being forgotten. {suggest(subject, passages)}")
        require(bool(words_of(fact)), f"{where}: the fact needs a letter or a digit.")
        places = [(each, found) for each in passages[subject] for found in pattern_for(fact).finditer(each.text)]
        if not places:
            raise InputError(
                f"{where}: no text of {subject} that is trained on holds '{fact}'. Spell it as the data does: "
                "a spreadsheet may have changed a date or a number."
            )
        passage, found = max(
            places,
            key=lambda each: (
                each[0].row.id == cells.get("row"),
                as_seen(_before(each[0], each[1].start())).removeprefix("'") == cells.get("before", ""),
            ),
        )
        span = span_at(passage, found.start(), found.end(), corpus)
        spans[subject] = list(dict.fromkeys([*spans.get(subject, ()), span]))
    return spans


def _before(passage: Passage, start: int) -> str:
    return " ".join(passage.text[max(0, start - _SHOWN_BEFORE) : start].split())
