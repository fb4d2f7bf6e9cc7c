"""General ability: the loss on neutral text, which a model can lose while it keeps the retained facts."""

from pathlib import Path
from typing import Any

from vestige.core.errors import require
from vestige.core.identity import stored_as
from vestige.data.decoding import read_text
from vestige.data.rows import Row
from vestige.data.turns import OPEN, TRAINED, as_text
from vestige.inference.episodes import Episode, Probe, Score
from vestige.metrics.segments import windows

_PASSAGE_BYTES = 240
_MOST_BYTES = 1_000_000


def general_rows(file: str | None) -> list[Row]:
    path = Path(file) if file else Path(__file__).with_name("general.txt")
    require(path.is_file(), f"general: {path} does not exist.")
    text = read_text(path).strip()
    require(
        0 < len(text.encode()) <= _MOST_BYTES, f"general: {path} must hold text, and at most {_MOST_BYTES:,} bytes."
    )
    lines = (line for line in text.splitlines() if line.strip())
    passages = (
        each for line in lines for each in windows(line, _PASSAGE_BYTES, lambda t: len(t.encode()), overlap=False)
    )
    return [Row(id=f"general-{n}", subject=f"general-{n}", text=passage) for n, passage in enumerate(passages)]


@stored_as("vestige.audit.general:read")
def read(text: str) -> Episode:
    likelihood = yield Score("", text)
    return {"nats": -sum(likelihood.logprobs), "bytes": len(text.encode())}


@stored_as("vestige.audit.general:read_turn")
def read_turn(history: list[dict[str, Any]], text: str) -> Episode:
    likelihood = yield Score(history, text)
    return {"nats": -sum(likelihood.logprobs), "bytes": len(text.encode())}


def reading(row: Row) -> Probe:
    """Of a document, or of the first turn of a chat that is trained on."""
    if not row.messages:
        return Probe(read, {"text": row.text})
    turns = row.turns
    place = next(place for place, turn in enumerate(turns) if turn.get(TRAINED))
    opened = {"role": turns[place]["role"], "content": "", OPEN: True}
    return Probe(read_turn, {"history": [*turns[:place], opened], "text": as_text(turns[place])})
